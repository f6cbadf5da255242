"""The original's settings by their dotted names: its defaults, what they are called here, and its YAML files."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from accelvision_common.errors import require
from accelvision_common.io import load_yaml

RENAMED: dict[str, tuple[str, Any]] = {
    "seed": ("seed", 0),
    "batch_size": ("batch_size", 256),
    "SOLVER.breed": ("optimizer.kind", "sgd"),
    "SOLVER.lr": ("optimizer.lr", 0.001),
    "SOLVER.momentum": ("optimizer.momentum", 0.9),
    "SOLVER.betas": ("optimizer.betas", (0.9, 0.999)),
    "SOLVER.weight_decay": ("optimizer.weight_decay", 0.0005),
    "SOLVER.lr_policy": ("schedule.policy", "multistep"),
    "SOLVER.milestones": ("schedule.milestones", (30, 37)),
    "SOLVER.gamma": ("schedule.gamma", 0.1),
    "SOLVER.max_epochs": ("schedule.epochs", 43),
    "DATASET.TRAIN.rand_sample": ("schedule.epoch_samples", -1),
    "DATASET.TRAIN.limit_to": ("max_samples", -1),
    "DATASET.VAL.limit_to": ("max_val_samples", -1),
    "MODEL.shape_basis_size": ("network.basis", 10),
    "MODEL.n_fully_connected": ("network.width", 1024),
    "MODEL.n_layers": ("network.blocks", 6),
    "MODEL.weight_init_std": ("network.init_std", 0.01),
    "MODEL.independent_phi_for_aug": ("network.separate_views", False),
    "MODEL.keypoint_rescale": ("normalize.rescale", 1.0),
    "MODEL.keypoint_norm_type": ("normalize.center", "to_mean"),
    "MODEL.root_joint": ("normalize.root", 0),
    "MODEL.z_augment": ("augment.turn", True),
    "MODEL.z_augment_rot_angle": ("augment.turn_angle", math.pi / 8),
    "MODEL.z_equivariance": ("augment.equivariance", True),
    "MODEL.z_equivariance_rot_angle": ("augment.equivariance_angle", math.pi / 8),
    "MODEL.projection_type": ("camera.projection", "orthographic"),
    "MODEL.camera_translation": ("camera.translation", False),
    "MODEL.camera_xy_translation": ("camera.flat_translation", False),
    "MODEL.argmin_translation": ("camera.fit_translation", False),
    "MODEL.camera_scale": ("camera.scale", False),
    "MODEL.perspective_depth_threshold": ("camera.min_depth", 0.1),
    "MODEL.depth_offset": ("camera.depth_offset", 0.0),
    "MODEL.replace_keypoints_with_input": ("camera.keep_visible", True),
    "MODEL.huber_scaling": ("loss.huber", 0.01),
    "MODEL.reprojection_normalization": ("loss.average", "kp_total_count"),
    "MODEL.loss_weights.l_reprojection": ("loss.reprojection", 1.0),
    "MODEL.loss_weights.l_canonicalization": ("loss.canonicalization", 1.0),
    "MODEL.canonicalization.use": ("canonical.use", True),
    "MODEL.canonicalization.n_layers": ("canonical.blocks", 6),
    "MODEL.canonicalization.n_fully_connected": ("canonical.width", 1024),
    "MODEL.canonicalization.n_rand_samples": ("canonical.samples", 4),
    "MODEL.canonicalization.rot_angle": ("canonical.angle", math.pi),
}
"""Our name for each setting, and the original's default."""

WORDS: dict[str, dict[str, str]] = {
    "MODEL.keypoint_norm_type": {"to_mean": "mean", "to_root": "root"},
    "MODEL.reprojection_normalization": {"kp_total_count": "points", "kp_count_per_image": "samples"},
}
"""Values that are spelt differently here."""


class _Loader(yaml.SafeLoader):
    """Reads the two Python tags of an expconfig.yaml as plain data, and refuses all others."""


def _attr_dict(loader: yaml.SafeLoader, node: yaml.MappingNode) -> Any:
    return loader.construct_mapping(node, deep=True).get("dictitems", {})


def _tuple(loader: yaml.SafeLoader, node: yaml.SequenceNode) -> Any:
    return loader.construct_sequence(node, deep=True)


_Loader.add_constructor("tag:yaml.org,2002:python/object/new:tools.attr_dict.AttrDict", _attr_dict)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _tuple)


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in one of the original's YAML files, by their dotted names."""
    values = load_yaml(path, _Loader) or {}
    require(isinstance(values, dict), f"{path} must hold settings as `name: value` lines.")
    return dict(_flattened(values))


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turns dotted names into nested dictionaries."""
    root: dict[str, Any] = {}
    for name, value in settings.items():
        *path, leaf = name.split(".")
        group = root
        for part in path:
            group = group.setdefault(part, {})
        group[leaf] = value
    return root


def _flattened(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
