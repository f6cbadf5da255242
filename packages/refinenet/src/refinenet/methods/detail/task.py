"""A network whose frozen encoder sees each training view, and each validation image, only once."""

from functools import partial

import torch
from torch import Tensor, nn
from tqdm import tqdm

from accelvision_common.console import is_main_process
from accelvision_common.nn.encoders import Normalize
from accelvision_common.nn.feature_cache import FeatureCache, content_key
from refinenet.methods.detail.samples import ViewCrops, Window
from refinenet.model import DetailNet


class CachedNetwork(nn.Module):
    """Gives the logits of `network`, whose weights it shares."""

    def __init__(self, network: DetailNet, normalize: Normalize, limit: int) -> None:
        super().__init__()
        self.network, self.normalize, self._cache = network, normalize, FeatureCache(limit)

    def forward(self, images: Tensor) -> Tensor:
        """For whole images. Their features are kept unrounded, so that scores are those of `evaluate`."""
        features = [
            self._cache.get(content_key(image), partial(self.network.features, image), images.device)
            for image in images.split(1)
        ]
        logits: Tensor = self.network.decoder(images, torch.cat(features))
        return logits

    def on_crops(self, crops: Tensor, views: ViewCrops, windows: list[Window]) -> Tensor:
        features = torch.stack([window.cut(self._of_view(views, window.view, crops.device)) for window in windows])
        logits: Tensor = self.network.decoder(crops, features.float())
        return logits

    def fill(self, views: ViewCrops, device: torch.device) -> None:
        for view in tqdm(
            range(len(views)), "caching features", leave=False, disable=None if is_main_process() else True
        ):
            self._of_view(views, view, device)
            if self._cache.is_full:
                break

    def _of_view(self, views: ViewCrops, view: int, device: torch.device) -> Tensor:
        def compute() -> Tensor:
            image, mirrored = views.whole(view)
            axes = [-1] * mirrored
            return self.network.features(self.normalize(image.to(device)[None] / 255).flip(axes))[0].flip(axes).half()

        features: Tensor = self._cache.get((id(views), view), compute, device)
        return features
