"""Converts between the original's checkpoint, a plain state dict, and our model."""

import re
from pathlib import Path

import torch

from accelvision_common.api import Converter
from accelvision_common.console import say
from accelvision_common.errors import require
from accelvision_common.storage import is_ours, plain_state_dict, read_pickle, write_pickle
from east.arguments import ConvertArgs
from east.config import require_side
from east.geometry.resize import ResizeRule
from east.model import PREFIX, StoredModel, build_network
from east.spec import ModelSpec

_MODULES = {
    **{f"encoder.levels.{level}.": f"layer{level + 2}." for level in range(4)},
    **{f"merges.{merge}.": f"merging{merge + 1}." for merge in range(3)},
    "neck.0.": "last_bn.",
    "neck.1.": "conv_last.",
    "inside.": "inside_score_conv.",
    "ends.": "side_v_code_conv.",
    "offsets.": "side_v_coord_conv.",
}


def original_key(key: str) -> str:
    """The original's name for an entry of the VGG network's state dict."""
    return next(theirs + key.removeprefix(ours) for ours, theirs in _MODULES.items() if key.startswith(ours))


def read_any(path: Path, size: int | None = None) -> StoredModel:
    """Read one of our models, or an original checkpoint, which does not record the `size` that it was trained at."""
    if is_ours(path):
        return StoredModel.read(path)
    state = plain_state_dict(read_pickle(path), path)
    if size is None and (named := re.search(r"3T(\d+)", path.name)):
        size = int(named[1])
    require_side("--size", size)
    spec = ModelSpec(resize=ResizeRule(size=size or ResizeRule.size))
    with torch.device("meta"):
        expected = build_network(spec).state_dict()
    keys = {original_key(ours): ours for ours in expected}
    mismatches = [key for key, ours in keys.items() if key not in state or state[key].shape != expected[ours].shape]
    mismatches += [key for key in state if key not in keys]
    require(
        not mismatches,
        f"{path} is not an AdvancedEAST checkpoint. Missing, unknown or of another shape: {', '.join(mismatches[:5])}.",
    )
    return StoredModel(spec, {PREFIX + ours: state[key] for key, ours in keys.items()}, path)


class EastConverter(Converter[StoredModel]):
    def read_original(self, path: Path) -> StoredModel:
        return read_any(path)

    def read(self, args: ConvertArgs) -> StoredModel:
        require(
            args.size is None or not is_ours(args.input), "--size is for .pth files: our model files record their size."
        )
        return read_any(args.input, args.size)

    def write_original(self, model: StoredModel, args: ConvertArgs) -> None:
        require(
            model.spec.architecture == ModelSpec().architecture,
            "The original has only the full VGG network, so it could not load this model "
            f"({model.spec.network_flags}). `east export` writes it as ONNX.",
        )
        prefix, state = "module." if args.module_prefix else "", model.network().state_dict()
        write_pickle(args.output, {prefix + original_key(key): value for key, value in state.items()}, args.overwrite)
        say(f"Wrote {args.output}. It holds neither the thresholds nor the resize rule ({model.spec.resize}).")

    def describe(self, model: StoredModel, path: Path) -> str:
        return f"Wrote {path}, for images {model.spec.resize}"
