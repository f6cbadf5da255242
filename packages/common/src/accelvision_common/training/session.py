"""One invocation of training, from its settings to its results."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from accelvision_common.config.recipes import Recipe
from accelvision_common.config.settings import TrainConfig
from accelvision_common.console import ensure_stderr, say, table
from accelvision_common.data.samples import Data
from accelvision_common.data.splits.history import History
from accelvision_common.devices.memory import explaining_out_of_memory
from accelvision_common.devices.numerics import numerics
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import Interrupted, RunError, UserError
from accelvision_common.io.atomic import replacing, write_text
from accelvision_common.io.lock import locked
from accelvision_common.storage.checkpoint import Checkpoint
from accelvision_common.storage.config_file import resolve_settings, to_yaml
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.monitor import Monitor, RunMonitor
from accelvision_common.tracking.record import rewind
from accelvision_common.training.checkpointing import CheckpointManager
from accelvision_common.training.early_stopping import baseline_warnings, describe_patience, finished_advice
from accelvision_common.training.evaluation.measure import EvaluationInterrupted
from accelvision_common.training.plan import Phase, make_plan
from accelvision_common.training.results import describe_run, score_test_split
from accelvision_common.training.setup import (
    derive_settings,
    initialize_task,
    read_history,
    require_same_data,
)
from accelvision_common.training.signals import StopRequest
from accelvision_common.training.state import ResumableState, TrainerState
from accelvision_common.training.task import Task
from accelvision_common.training.time_budget import fit_steps
from accelvision_common.training.trainer import Trainer

Config = TypeVar("Config", bound=TrainConfig)
TaskData = TypeVar("TaskData", bound=Data)


def train(
    config: Config,
    read_data: Callable[[Config, History], TaskData],
    build_task: Callable[[Config, TaskData], Task],
    write_demo_data: Callable[[Path], None],
    preset: Config | None = None,
    recipe: Recipe | None = None,
) -> dict[str, Any]:
    """Train, or resume, the run that `config` names. Returns what its results.json holds.

    Without `config.data`, `read_data` is pointed at a folder that `write_demo_data` has filled. What `config`
    leaves as `preset` has it is for `recipe` and --minutes to choose.
    """
    started = time.monotonic()
    ensure_stderr()
    stop = StopRequest(config.max_minutes)
    runtime = Runtime(config.device, config.precision, config.threads, config.fast)
    run = RunFolder(config.run_folder.resolve())
    with ExitStack() as stack:
        runtime.on_main(lambda: stack.enter_context(locked(run.path)))
        stack.enter_context(numerics(runtime.device, runtime.precision, config.fast, config.deterministic))
        stack.enter_context(explaining_out_of_memory(runtime.device.type))
        config, choices = runtime.on_main(partial(resolve_settings, config, preset or type(config)()))
        checkpoint = runtime.on_main(lambda: run.open(config))
        history = runtime.on_main(partial(read_history, config, checkpoint))
        source = config.data if config.has_data else _demo_data(run, runtime, write_demo_data)
        if recipe and checkpoint is None:
            config = derive_settings(choices, recipe, read_data(replace(config, data=source), history), runtime)
        # After a recipe too: its choices may change how the data reads, and a resume will read it under them.
        data = read_data(replace(config, data=source), history)
        if data.is_split_exact and data.findings.errors:  # the run began without these samples
            config = replace(config, skip_bad=True)
        data.findings.raise_on_errors(config.skip_bad, config.task)
        require_same_data(data, history)
        runtime.seed(config.seed)
        task = initialize_task(config, runtime, build_task(config, data), checkpoint)
        if checkpoint is None and choices.is_timed:
            config = replace(config, steps=fit_steps(config, runtime, data, task, started), epochs=None)
        state, plan = _prepare(config, runtime, data, task, checkpoint)
        if checkpoint is None and choices.is_timed:
            state.trainer_state.seconds = time.monotonic() - started
        ended_at = sum(checkpoint.state["tally"]["stage_steps"]) if checkpoint else None
        is_lengthened = state.trainer_state.step == ended_at != plan[-1].end
        del checkpoint  # the size of several models

        results = {} if config.restart else runtime.on_main(run.read_results)
        if results.get("finished") and results["step"] == state.trainer_state.step:
            if advice := finished_advice(config, results, plan[-1].end):
                say(f"{run.path} is finished. {advice}, and --restart begins it again.")
                return results
            is_lengthened = True
        summary = _summary(config, runtime, data, state, plan)
        runtime.on_main(lambda: _claim(run, config, data, state.trainer_state, is_lengthened))
        if config.restart:
            stack.enter_context(_advising_against_restart())
        checkpoints = CheckpointManager(run, config, runtime)
        say(f"Training {config.task} with the {config.preset} preset in {run.path}\n{table(summary)}")
        monitor = Monitor()
        if runtime.is_main:
            on_cpu = runtime.capabilities.is_host
            monitor = stack.enter_context(
                RunMonitor(run, config, summary, state.trainer_state.step, plan[-1].end, on_cpu)
            )
        with stop.catching_signals():
            finished = Trainer(config, runtime, data, plan, state, checkpoints, monitor, stop).run()
            results = describe_run(config, runtime, state, checkpoints, total=plan[-1].end)
            with suppress(EvaluationInterrupted):
                if finished:
                    results |= {"test": score_test_split(config, runtime, data, state, run, stop), "finished": True}
                    results["warnings"] = baseline_warnings(state.task.goal, results)
                    if scores := results["best"] or results["test"]:
                        results["warnings"] += state.task.warnings(scores)
            runtime.on_main(lambda: run.write_results(results))
            monitor.conclude(results)
        if signals := [number for number in runtime.gather(stop.signal_number) if number]:
            raise Interrupted(signals[0])
        return results


@contextmanager
def _advising_against_restart() -> Iterator[None]:
    """Failures end in "run the same command again", which would now throw the new run's progress aside."""
    try:
        yield
    except (RunError, UserError) as error:
        error.args = (f"{error} Leave out --restart, to continue from the last checkpoint.",)
        raise


def _demo_data(run: RunFolder, runtime: Runtime, write: Callable[[Path], None]) -> str:
    say(f"No --data was given: training on generated demo data, in {run.demo_data}")

    def provide() -> None:
        if not run.demo_data.exists():
            with replacing(run.demo_data) as scratch:
                write(scratch)

    runtime.on_main(provide)
    with runtime.accelerator.local_main_process_first():  # for machines that share no file system
        provide()
    return str(run.demo_data)


def _prepare(
    config: TrainConfig, runtime: Runtime, data: Data, task: Task, checkpoint: Checkpoint | None
) -> tuple[ResumableState, list[Phase]]:
    state = ResumableState(task, data, runtime, config)
    if checkpoint is not None:
        state.restore(checkpoint)
    if data.is_split_exact is False:
        state.trainer_state.goal_scores, state.trainer_state.stale_validations = [], 0
    stages = task.stages()
    plan = make_plan(stages, config, runtime.world_size, state.trainer_state.stage_steps)
    lengths = {phase.index: phase.steps for phase in plan}
    state.trainer_state.stage_steps = [lengths.get(index, 0) for index in range(len(stages))]
    return state, plan


def _claim(run: RunFolder, config: TrainConfig, data: Data, trainer_state: TrainerState, is_lengthened: bool) -> None:
    """The first change to the folder, made only once all is known to be in order."""
    run.clear(config, trainer_state.step)
    if is_lengthened and run.resumes(config):
        run.keep_finished(trainer_state.step)
    rewind(run, trainer_state.step if trainer_state.reported else trainer_state.step - 1)
    run.results.unlink(missing_ok=True)
    if data.is_split_exact is False and run.model.exists():  # its score is of other validation samples
        run.move_aside(run.model)
    write_text(run.config, to_yaml(config))
    if data.split:
        data.split.write(run.split)


def _summary(
    config: TrainConfig, runtime: Runtime, data: Data, state: ResumableState, plan: Sequence[Phase]
) -> dict[str, str]:
    hardware = runtime.hardware()
    trained = {p for phase in plan for spec in phase.stage.optimizers.values() for p in spec.parameters}
    summary = {
        "device": f"{hardware['processes']} x {hardware['device']} ({hardware['name']})",
        "precision": runtime.precision,
        "threads": f"{hardware['threads']} per process",
        "parameters": f"{sum(parameter.numel() for parameter in trained):,} trained",
        **data.findings.counts,
    }
    if data.val is None:
        summary["validation"] = "none, so the last weights become the model"
    for phase in plan:
        share = math.ceil(phase.batch_size / runtime.world_size)
        pieces = f", {phase.micro_batch_size} at a time" if phase.micro_batch_size < share else ""
        summary[f"stage {phase.stage.name}" if len(plan) > 1 else "schedule"] = (
            f"{phase.steps:,} steps ({phase.steps * phase.batch_size / len(phase.stage.samples):.1f} epochs), "
            f"batch {phase.batch_size} in all, {share} per device{pieces}"
        )
    if config.patience is not None:
        has_validation = any(phase.stage.val or data.val for phase in plan)
        summary["patience"] = describe_patience(config, has_validation, plan[-1].end)
    if state.trainer_state.step:
        summary["resuming"] = f"from step {state.trainer_state.step:,}"
    return summary
