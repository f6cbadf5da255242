"""The original's dotted flags, and its YAML files, as flags of ours."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from accelvision_common.cli import FlagTable, Given, Rule, renamed, retired, value_of
from accelvision_common.config import flag
from accelvision_common.errors import UserError, require
from c3dpo.original.settings import RENAMED, WORDS, read_settings

_DATA_FOLDER = Path("data/datasets/c3dpo")
_GROUPS = ("MODEL.", "SOLVER.", "DATASET.")


def _setting(name: str, given: Given) -> list[str]:
    ours, default = RENAMED[name]
    if isinstance(default, tuple):  # given as 30 37, or as [30,37]
        return [flag(ours), *re.findall(r"[^\s,()\[\]]+", " ".join(given[name]))]
    if name in WORDS:
        return list(renamed(flag(ours), WORDS[name].__getitem__)(name, given))
    value = value_of(name, given)
    unlimited = default == -1 and re.fullmatch(r"0|-\d+", value)
    return [flag(ours), "None" if unlimited else value]


def _dataset(name: str, given: Given) -> list[str]:
    """Uses the folder in which the original keeps its downloads. Nothing is downloaded here."""
    if "data" in given:
        return []
    dataset = value_of(name, given)
    train, val = (f"{dataset}_{split}.json" for split in ("train", "test" if dataset == "up3d_79kp" else "val"))
    return ["--data", str(_DATA_FOLDER / train), "--val-data", str(_DATA_FOLDER / val)]


def _default_data(given: Given) -> list[str]:
    name = "DATASET.dataset_name"
    return _dataset(name, {name: ["h36m"]}) if (_DATA_FOLDER / "h36m_train.json").is_file() else []


def _resume(name: str, given: Given) -> list[str]:
    return ["--restart"] if value_of(name, given).lower() in ("false", "0", "no") else []


def _connectivity(name: str, given: Given) -> list[str]:
    return ["--skeleton", "h36m"] if value_of(name, given) == "h36m" else []


def _config_file(name: str, given: Given) -> list[str]:
    """Applies the file on top of the original's defaults. A flag always wins, even if it gives the default."""
    path = Path(value_of(name, given)).expanduser()
    settings = {key: default for key, (_, default) in RENAMED.items()} | {"DATASET.dataset_name": "h36m"}
    settings |= read_settings(path)
    for key in settings:
        if key not in _FILE_RULES and key not in _RETIRED and key != "cfg_file":
            nearest = difflib.get_close_matches(key, [*_FILE_RULES, *_RETIRED], n=1, cutoff=0.5)
            raise UserError(f"{path}: {key} is not a setting" + (f"; did you mean {nearest[0]}?" if nearest else "."))
    texts = {key: _as_text(value) for key, value in settings.items() if key in _FILE_RULES and key not in given}
    return [token for key in texts for token in _FILE_RULES[key](key, {**texts, **given})]


def _either_config(name: str, given: Given) -> list[str]:
    """Our --config, which also takes the original's files."""
    file = value_of(name, given)
    if not any(key.startswith(_GROUPS) for key in read_settings(Path(file).expanduser())):
        return ["--config", file]
    require("cfg_file" not in given, "Give one of the original's files, as --config or as --cfg_file.")
    return _config_file(name, given)


def _as_text(value: object) -> Sequence[str]:
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]


_FILE_RULES: dict[str, Rule] = {
    **dict.fromkeys(RENAMED, _setting),
    "exp_dir": renamed("--output"),
    "resume": _resume,
    "store_checkpoints_purge": renamed("--keep", lambda epochs: max(int(epochs), 1)),
    "metric_print_interval": renamed("--log-every"),
    "DATASET.dataset_name": _dataset,
    "MODEL.connectivity_setup": _connectivity,
}

_RETIRED: dict[str, str] = {
    "num_workers": "batches are cut from arrays in memory; see --workers",
    "gpu_idx": "`accelerate launch --gpu_ids` chooses the devices",
    "resume_epoch": "--resume-from continues from a chosen checkpoint",
    "store_checkpoints": "checkpoints are always written; see --save-every and --keep",
    **dict.fromkeys(
        ("visualize_interval", "visdom_env", "visdom_server", "visdom_port"),
        "skeletons are drawn at each validation, into report.html and W&B; see --eval-every",
    ),
    **dict.fromkeys(
        ("exp_name", "exp_idx", "model_zoo", "SOLVER.PARAM_GROUPS", "SOLVER.freeze_bn"),
        "it had no effect in the original either",
    ),
    **dict.fromkeys(("DATASET.sets_to_load", "DATASET.force_download"), "--data and --val-data name the files"),
    "DATASET.VAL.rand_sample": "each validation sample counts once; see --max-val-samples",
    **dict.fromkeys(("DATASET.TEST.rand_sample", "DATASET.TEST.limit_to"), "a test split is scored whole"),
    "MODEL.n_keypoints": "the number of points is read from the data",
    "MODEL.log_vars": "every loss is logged",
}

_SHARED = ("seed", "batch_size")

TRAIN_FLAGS = FlagTable(
    {
        **{name: rule for name, rule in _FILE_RULES.items() if name not in _SHARED},
        **{name: retired(replacement) for name, replacement in _RETIRED.items()},
        "cfg_file": _config_file,
        "config": _either_config,
    },
    shared=_SHARED,
    default_data=_default_data,
)
