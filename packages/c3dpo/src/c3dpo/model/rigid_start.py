"""The mean shape that the factorisation starts from."""

import torch

from accelvision_common.data.samples import Batch
from c3dpo.model.frame import Frame
from c3dpo.model.geometry import masked_mean
from c3dpo.model.lifter import Lifter
from c3dpo.model.rigid_shape import rigid_shape


@torch.no_grad()
def start_from_rigid_shapes(lifter: Lifter, batch: Batch) -> None:
    """Make the mean shape that of these views, class by class. 3D labels, if there are any, settle its mirror."""
    points, visible, class_mask = batch["points"], batch["visible"], batch["class_mask"]
    frame = Frame.fit(lifter.normalize, lifter.camera.projection, points, visible, batch.get("intrinsics"))
    views, mean_shape = frame.normalize(points, visible).double(), lifter.basis.bias.view(3, -1)
    for mask in class_mask.unique(dim=0):
        rows = (class_mask == mask).all(1)
        shape = torch.from_numpy(rigid_shape(views[rows][..., mask].numpy(), visible[rows][:, mask].numpy())).float()
        if "truth" in batch:
            truth, defined = batch["truth"][rows][..., mask], batch["defined"][rows][:, mask]
            centred = (truth - masked_mean(truth, defined)) * defined[:, None]
            shape[2] *= -1 if torch.linalg.det(centred @ shape.T).sign().sum() < 0 else 1
        mean_shape[:, mask] = shape
