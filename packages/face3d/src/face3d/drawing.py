"""Images of faces for people to look at."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.media.drawing import contact_sheet
from face3d.face import Face
from face3d.geometry.landmarks import Points
from face3d.rendering.scene import Mesh, Render, Scene

_GIVEN, _PREDICTED, _DOUBTED = "blue", "red", "yellow"
COMPARED = f"labels ({_GIVEN}) and prediction ({_PREDICTED})"
_SIDE_VIEW = math.radians(70)


def to_images(images: Tensor) -> list[Image.Image]:
    """From (B, C, H, W), in uint8 or in [0, 1]."""
    levels = images.clamp(0, 1).mul(255).round().byte() if images.is_floating_point() else images
    return [Image.fromarray(pixels) for pixels in levels.permute(0, 2, 3, 1).squeeze(3).cpu().numpy()]


def cut_outs(render: Render) -> list[Image.Image]:
    """RGBA, clear where there is no face."""
    return to_images(torch.cat([render.image, render.mask], dim=1))


def sample_sheet(batch: Batch) -> Image.Image:
    is_face = batch.get("is_face", torch.ones(len(batch["image"]))).tolist()
    shown = [labels if face else None for labels, face in zip(batch["landmarks"].numpy(), is_face, strict=True)]
    crops = zip(to_images(batch["image"]), shown, strict=True)
    rows = {"crops and their labels": [dotted(crop, given=labels) for crop, labels in crops]}
    if "attention" in batch:
        rows["skin attention"] = to_images(batch["attention"])
    return contact_sheet(rows, cell=batch["image"].shape[-1])


def progress_sheet(scene: Scene, batch: Batch, mesh: Mesh, render: Render) -> Image.Image:
    crops, labels = to_images(batch["image"]), batch["landmarks"].cpu().numpy()
    angle = torch.zeros_like(mesh.coefficients.angle)
    angle[:, 1] = _SIDE_VIEW
    side_view = scene.build(mesh.coefficients._replace(angle=angle, trans=torch.zeros_like(angle)))

    def in_clay(faces: Mesh) -> Render:
        return scene.render(faces._replace(colours=(0.15 + 0.7 * faces.normals[:, 2:].abs()).expand(-1, 3, -1)))

    rows = {
        COMPARED: list(map(dotted, crops, labels, mesh.landmarks.cpu().numpy())),
        "render": list(map(composited, crops, cut_outs(render))),
        "shape": list(map(composited, crops, cut_outs(in_clay(mesh)))),
        "from the side": to_images(scene.render(side_view._replace(colours=mesh.colours)).image),
        "shape from the side": to_images(in_clay(side_view).image),
    }
    return contact_sheet(rows, cell=168)


def comparison(face: Face, given: Points | None) -> Image.Image:
    """The original's image: the crop, the render over it, and the same with given and predicted landmarks."""
    covered, to_crop = composited(face.crop, face.render), face.alignment.to_crop
    marked = dotted(covered, None if given is None else to_crop(given), to_crop(face.landmarks), radius=2)
    return Image.fromarray(np.concatenate([face.crop, covered, marked], axis=1))


def overlay(photo: Image.Image, faces: Sequence[Face]) -> Image.Image:
    """The whole photo, with each face's render and landmarks in their place. Those of a bad fit are yellow."""
    image = photo.copy()
    for face in faces:
        edges = face.alignment.to_photo(np.array([[-0.5], [face.render.width - 0.5]]).repeat(2, axis=1)) + 0.5
        (left, top), (right, bottom) = np.clip(np.rint(edges), 0, photo.size).astype(int).tolist()
        if right > left and bottom > top:
            extent = face.alignment.to_crop(np.array([[left, top], [right, bottom]]) - 0.5) + 0.5
            size, bilinear = (right - left, bottom - top), Image.Resampling.BILINEAR
            placed = face.render.transform(size, Image.Transform.EXTENT, extent.ravel().tolist(), bilinear)
            image.paste(placed, (left, top), placed)
        colour = _DOUBTED if face.bad_fit else _PREDICTED
        _dots(image, face.landmarks, colour, radius=max(face.alignment.matrix[0, 0], 1))
    return image


def composited(crop: Image.Image, cut_out: Image.Image) -> Image.Image:
    return Image.composite(cut_out.convert("RGB"), crop, cut_out)


def dotted(
    image: Image.Image, given: Points | None = None, predicted: Points | None = None, radius: float = 1.5
) -> Image.Image:
    image = image.copy()
    for points, colour in ((given, _GIVEN), (predicted, _PREDICTED)):
        if points is not None:
            _dots(image, points, colour, radius)
    return image


def _dots(image: Image.Image, points: Points, colour: str, radius: float) -> None:
    """Squares whose side is twice `radius`."""
    pen, side = ImageDraw.Draw(image), round(2 * radius)
    visible = points[(np.abs(points) < 2 * max(image.size)).all(axis=1)]
    for left, top in np.rint(visible - (side - 1) / 2).tolist():
        pen.rectangle((left, top, left + side - 1, top + side - 1), fill=colour)
