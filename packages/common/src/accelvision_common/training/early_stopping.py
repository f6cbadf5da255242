"""When a run is finished before its last step, and what to say of its model at the end."""

from collections.abc import Mapping
from typing import Any

from accelvision_common.config.settings import TrainConfig
from accelvision_common.tracking.record import baseline_of
from accelvision_common.training.task import Goal


def is_out_of_patience(config: TrainConfig, stale_validations: int) -> bool:
    return config.patience is not None and stale_validations >= config.patience


def describe_patience(config: TrainConfig, has_validation: bool, total: int) -> str:
    """For the summary."""
    assert config.patience is not None
    if not has_validation:
        return "no effect without validation data. Give --val-data, or a --val-fraction above 0"
    if (config.patience + 1) * config.eval_every >= total:
        return f"{config.patience} validations, which cannot end this run early. Lower --eval-every"
    return f"{config.patience} validations, one every {config.eval_every:,} steps"


def finished_advice(config: TrainConfig, results: Mapping[str, Any], total: int) -> str | None:
    """How to go on with the finished run that has these results. None if `config` does go on with it."""
    if is_out_of_patience(config, results.get("stale_validations", 0)):
        longer = "--patience" if results["step"] < total else "--steps with a larger --patience"
        return f"Its score had stopped improving. A larger {longer} continues it"
    return "A larger --steps lengthens it" if results["step"] == total else None


def baseline_warnings(goal: Goal, results: Mapping[str, Any]) -> list[str]:
    """A line for each split on which the run's model is no better than the task's baseline, if it has one."""
    splits = {"validation": results["best"] or results["final"], "test": results["test"]}
    lines = []
    for split, scores in splits.items():
        score, baseline = scores.get(goal.metric), scores.get(baseline_of(goal.metric))
        # Equal is no better, and nor is NaN.
        if baseline is not None and (score == baseline or not goal.reached(score, baseline)):
            lines.append(
                f"The model does not beat the do-nothing baseline: its {split} {goal.metric} is {score:.4g}, and the "
                f"baseline's {baseline:.4g}. Look at the samples and the data, or train for longer."
            )
    return lines
