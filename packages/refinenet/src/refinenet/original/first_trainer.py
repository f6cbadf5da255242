"""The flags of Light-Weight RefineNet's first trainer, src/train.py, most of which take a value for each stage."""

from accelvision_common.cli import Given, Rule, retired
from accelvision_common.errors import UserError, require

_GROUPS = {"enc": "encoder-optimizer", "dec": "decoder-optimizer"}
_DEFAULT_FACTORS = ("1", "0.5", "0.2")

FIRST_TRAINER_ALIASES = {
    "enc": "enc_backbone",
    "train_list": "train_list_path",
    "val_list": "val_list_path",
    "num_segm_epochs": "epochs_per_stage",
    "snapshot_dir": "ckpt_dir",
    "optim_dec": "dec_optim_type",
}


def for_all_stages(name: str, given: Given) -> str:
    require(len(set(given[name])) == 1, f"--{name} needs one value, or the same for every stage.")
    return given[name][0]


def _constant(target: str) -> Rule:
    return lambda name, given: [target, for_all_stages(name, given)]


def _batch_size(name: str, given: Given) -> list[str]:
    return ["--stages.batch-size" if len(given[name]) > 1 else "--batch-size", *given[name]]


def _learning_rates(group: str) -> Rule:
    def rule(name: str, given: Given) -> list[str]:
        try:
            rates = [float(value) for value in given[name]]
            highest = max(rates)
        except ValueError:
            raise UserError(f"--{name} takes a learning rate for each stage.") from None
        factors = [f"{rate / highest:.12g}" for rate in rates] if len(rates) > 1 and highest else []
        return [f"--{group}.lr", str(highest), *([f"--{group}.factors", *factors] if factors else [])]

    return rule


_OWN_RULES: dict[str, Rule] = {
    **{f"lr_{short}": _learning_rates(group) for short, group in _GROUPS.items()},
    **{f"mom_{short}": _constant(f"--{group}.momentum") for short, group in _GROUPS.items()},
    **{f"wd_{short}": _constant(f"--{group}.weight-decay") for short, group in _GROUPS.items()},
    "normalise_params": retired("--encoder.mean and --encoder.std set the normalisation"),
}
FIRST_TRAINER_RULES = _OWN_RULES | {"num_classes": _constant("--num-classes"), "batch_size": _batch_size}


def first_trainer_recipe(given: Given) -> list[str]:
    """That trainer has only the light-weight network, and lowers the learning rates to a half, then a fifth."""
    if "preset" in given or given.keys().isdisjoint({*FIRST_TRAINER_ALIASES, *_OWN_RULES}):
        return []
    lengths = given.get("stages.epochs") or given.get("epochs_per_stage") or _DEFAULT_FACTORS
    has_three = len(lengths) == len(_DEFAULT_FACTORS) and "num_stages" not in given
    factors = [token for group in _GROUPS.values() for token in (f"--{group}.factors", *_DEFAULT_FACTORS)]
    return ["--preset", "light-nyud", *(factors if has_three else [])]
