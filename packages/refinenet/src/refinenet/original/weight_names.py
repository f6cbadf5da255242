"""The names that the originals give their weights."""

import re
from collections.abc import Mapping
from itertools import chain

from torch import Tensor

from refinenet.config import MOBILENET, DecoderConfig

Layout = dict[str, tuple[str, ...]]
"""The original's names for each of our tensors. Two names mean tensors concatenated along the input channels."""

RESNETS = {6: "resnet50", 23: "resnet101", 36: "resnet152"}
"""The ResNets by the number of blocks in layer3."""

_MOBILE_BLOCK = {"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1", "conv_pwl": "2.0", "bn3": "2.1"}
_MOBILE_PROJECTIONS = (("conv7", "conv8"), ("conv5", "conv6"), ("conv4",), ("conv3",))
MOBILE_FIRST_CHANNELS = {"conv7.weight": 160, "conv5.weight": 64}
"""For each concatenated projection, the number of input channels of its first part."""


def infer_architecture(state: Mapping[str, Tensor]) -> tuple[str, DecoderConfig, int] | None:
    """The encoder, decoder and number of classes that a state dict suggests."""
    head = state.get("segm.weight", state.get("clf_conv.weight"))
    if head is None or head.ndim != 4:
        return None
    classes, width = head.shape[:2]
    if "segm.weight" in state:
        return MOBILENET, DecoderConfig(arch="mobile", width=width), classes
    blocks = sum(bool(re.fullmatch(r"layer3\.\d+\.conv3\.weight", key)) for key in state)
    if blocks not in RESNETS:
        return None
    is_full = "adapt_stage1_b.0.1_conv.weight" in state
    return RESNETS[blocks], DecoderConfig(arch="full" if is_full else "light", width=width), classes


def original_layout(state: Mapping[str, Tensor], mobile: bool) -> Layout:
    """Map the keys of our state dict to the original's. The network must be one that the originals have."""
    modules = _mobile_modules() if mobile else {ours: (theirs,) for ours, theirs in _resnet_modules().items()}
    layout: Layout = {}
    for key in state:
        module, _, tensor = key.rpartition(".")
        if block := re.fullmatch(r"encoder\.blocks\.(\d+)\.(\d+)\.(\w+)", module):
            names: tuple[str, ...] = (f"layer{int(block[1]) + 2}.{block[2]}.output.{_MOBILE_BLOCK[block[3]]}",)
        else:
            names = modules.get(module, (module.removeprefix("encoder."),))
        layout[key] = tuple(f"{name}.{tensor}" for name in names)
    return layout


def _resnet_modules() -> dict[str, str]:
    modules = {"decoder.classifier": "clf_conv"}
    for g in range(1, 5):
        units = chain(
            ((f"adapt.{unit}", f"adapt_stage{g}_b.0.{unit + 1}_conv") for unit in range(2)),
            ((f"refine.{unit}", f"mflow_conv_g{g}_b.0.{unit + 1}_conv") for unit in range(3)),
        )
        level = {
            "project": f"p_ims1d2_outl{g}_dimred",
            "fuse": f"adapt_stage{g}_b2_joint_varout_dimred",
            "carry": f"mflow_conv_g{g}_b3_joint_varout_dimred",
            **{f"context.convs.{step}": f"mflow_conv_g{g}_pool.0.{step + 1}_outvar_dimred" for step in range(4)},
        }
        for ours, theirs in units:
            level |= {f"{ours}.first": theirs, f"{ours}.second": f"{theirs}_relu_varout_dimred"}
        modules |= {f"decoder.levels.{g - 1}.{ours}": theirs for ours, theirs in level.items()}
    return modules


def _mobile_modules() -> Layout:
    modules: Layout = {
        "encoder.conv_stem": ("layer1.0",),
        "encoder.bn1": ("layer1.1",),
        "decoder.classifier": ("segm",),
    }
    for index, projections in enumerate(_MOBILE_PROJECTIONS):
        level, number = f"decoder.levels.{index}", 4 - index
        modules |= {f"{level}.project": projections, f"{level}.carry": (f"conv_adapt{number}",)}
        modules |= {f"{level}.context.convs.{step}": (f"crp{number}.0.{step + 1}_outvar_dimred",) for step in range(4)}
    return modules
