"""What a run's results.json holds."""

import importlib.metadata
import platform
from typing import Any

from accelvision_common import __version__
from accelvision_common.config.settings import TrainConfig
from accelvision_common.data.samples import Data
from accelvision_common.devices.runtime import Runtime
from accelvision_common.storage.model_file import read_model
from accelvision_common.storage.run import RunFolder
from accelvision_common.training.checkpointing import CheckpointManager
from accelvision_common.training.evaluation.intervals import intervals
from accelvision_common.training.evaluation.measure import gather_measures
from accelvision_common.training.signals import StopRequest
from accelvision_common.training.state import ResumableState
from accelvision_common.training.weights import swapped


def score_test_split(
    config: TrainConfig, runtime: Runtime, data: Data, state: ResumableState, run: RunFolder, stop: StopRequest
) -> dict[str, float]:
    """The test scores of the run's model."""
    if data.test is None:
        return {}
    model = runtime.on_main(lambda: read_model(run.model, config.task))
    task, found = state.task, state.trainer_state.micro_batch_sizes.values()
    limit = config.micro_batch_size or min(found, default=None)
    task.load_model_settings(model.settings)
    with swapped(task.eval(), model.weights):
        gathered = gather_measures(
            runtime, task, data.test, stop.signalled, max_batch_size=limit, workers=config.workers
        )
        return task.summarize(gathered) | intervals(task, gathered, data.resampling.get("test"))


def describe_run(
    config: TrainConfig, runtime: Runtime, state: ResumableState, checkpoints: CheckpointManager, total: int
) -> dict[str, Any]:
    libraries = {name: importlib.metadata.version(name) for name in ("torch", "accelerate", "safetensors")}
    return {
        "task": config.task,
        "preset": config.preset,
        "finished": False,
        "step": state.trainer_state.step,
        "total_steps": total,
        "skipped_updates": state.trainer_state.skipped,
        "seconds": round(state.trainer_state.seconds, 1),
        "goal": state.task.goal.metric,
        "final": state.trainer_state.last_scores,
        "best": checkpoints.best.get("scores", {}),
        "best_step": checkpoints.best.get("step"),
        "stale_validations": state.trainer_state.stale_validations,
        "test": {},
        "warnings": [],
        "versions": {"accelvision": __version__, "python": platform.python_version(), **libraries},
        "hardware": runtime.hardware(),
    }
