"""The network that maps an aligned crop to coefficients."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.api import OnnxSpec
from accelvision_common.config import to_dict
from accelvision_common.nn import Normalize, create_encoder, float32
from face3d.config import NetworkConfig
from face3d.model import crop_onnx_spec
from face3d.rendering.coefficients import Coefficients
from face3d.spec import ModelSpec, Modes

_SPATIAL_WIDTH = 128
# Adam moves every weight at the same rate, but a unit of translation is 100 pixels and a unit of identity about one.
# These factors on id, exp, tex, angle, gamma and trans let one learning rate suit them all.
_GAINS = (0.25, 0.03, 0.25, 0.02, 0.015, 0.015)
_DEPTH_GAIN = 0.1


class CoefficientNetwork(nn.Module):
    """Maps RGB crops (B, 3, size, size) in [0, 1] to coefficients (B, width)."""

    gains: Tensor

    def __init__(self, config: NetworkConfig, modes: Modes, size: int) -> None:
        super().__init__()
        self.shrink = config.shrink
        self.normalize = Normalize.for_encoder(config.encoder) if config.normalize else nn.Identity()
        self.backbone, channels = create_encoder(config.encoder, levels=config.levels)
        if config.head == "spatial":
            # The norm comes last, since a linear layer learns far faster from centred features.
            convolution = nn.Conv2d(channels[-1], _SPATIAL_WIDTH, 3, stride=2, padding=1)
            self.neck = nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(_SPATIAL_WIDTH))
            gains = torch.cat([torch.full((width,), gain) for width, gain in zip(modes.widths, _GAINS, strict=True)])
            gains[-1] = _DEPTH_GAIN
            with torch.no_grad():
                features = self.eval()._features(torch.zeros(1, 3, size, size)).shape[1]
            self.train()
        else:
            self.neck = nn.Sequential(nn.AdaptiveAvgPool2d(1))
            gains, features = torch.ones(sum(modes.widths)), channels[-1]
        self.register_buffer("gains", gains, persistent=False)
        self.head = nn.Linear(features, len(gains))
        if config.head != "random":
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def forward(self, crops: Tensor) -> Tensor:
        features = self._features(crops)
        with float32(features.device):
            coefficients: Tensor = self.head(features.float()) * self.gains
        return coefficients

    def _features(self, crops: Tensor) -> Tensor:
        small = F.avg_pool2d(crops, self.shrink) if self.shrink > 1 else crops
        features: Tensor = self.neck(self.backbone(self.normalize(small))[-1])
        return features.flatten(1)


def build_network(spec: ModelSpec) -> CoefficientNetwork:
    return CoefficientNetwork(spec.network, spec.modes, spec.camera.size)


def onnx_spec(spec: ModelSpec) -> OnnxSpec:
    metadata = {
        "crop": f"float32 NCHW, RGB, value / 255; {spec.camera.size} px square, aligned by five points",
        "coefficients": dict(zip(Coefficients._fields, spec.modes.widths, strict=True)),
        "expression_names": spec.face_model.expression_names if spec.face_model else (),
        "expression_range": "clamp exp to [0, 1] where the expressions have names",
        "camera": to_dict(spec.camera),
    }
    return crop_onnx_spec(spec.camera.size, "coefficients", metadata)
