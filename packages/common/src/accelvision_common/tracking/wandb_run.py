"""Logs to Weights & Biases. A failure does not stop the run, and missed rows are replayed from the run's record.

The client works through a helper process, its service. SLURM and Accelerate send SIGTERM to that too, and it cannot
be shielded, so it is restarted and sent what it missed.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from accelvision_common.config.settings import TrainConfig
from accelvision_common.console import say
from accelvision_common.io.atomic import write_text
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.figures import Picture
from accelvision_common.tracking.record import STEP, replay
from accelvision_common.tracking.wandb_client import (
    effective_mode,
    first_line,
    logs_media,
    open_run,
    run_id,
    stop_service,
    sync_command,
)
from accelvision_common.tracking.wandb_media import log_with_media

_MAX_RESTARTS = 3
# An upload is given up only when it is slower than any working link, so that it cannot hold a job's devices for ever.
_UPLOAD_SECONDS, _SLOWEST_BYTES_PER_SECOND = 600, 50_000
_WITH_MEDIA = "W&B gets scalars, settings and sample images of your data. `--wandb.media false` leaves the images out."
_WITHOUT_MEDIA = "W&B gets scalars and settings, and no images. --wandb.media adds sample images of your data."


class WandbRun:
    def __init__(self, config: TrainConfig, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._run: Any = None
        self._restarts, self._service_died = 0, False
        self._summary: dict[str, Any] = {}
        self._model: tuple[Path, Mapping[str, float]] | None = None
        # Offline there is no server to ask, so this file holds the last step that a client is known to have stored.
        self._progress_file, self._last_step = folder / "wandb" / "step", 0
        mode, self._logs_media = effective_mode(config.wandb), logs_media(config.wandb)
        self._online = mode not in ("offline", "dryrun")
        if mode != "disabled":
            say(_WITH_MEDIA if self._logs_media else _WITHOUT_MEDIA)
            with self._guarded():
                if not (folder / "wandb" / "id").exists():
                    write_text(self._progress_file, "0")
                self._id = run_id(folder)
                self._connect()

    def log(self, row: Mapping[str, float], images: Mapping[str, Picture]) -> None:
        self._restart(before=row[STEP])
        if self._run is not None:
            with self._guarded():
                self._log(row, images)

    def summarize(self, values: Mapping[str, Any]) -> None:
        self._summary |= values

    def upload(self, model: Path, scores: Mapping[str, float]) -> None:
        """The upload happens in `finish`, when no other process is waiting and signals are no longer caught."""
        self._model = model, scores

    def finish(self, failed: bool) -> None:
        try:
            while self._run is not None or self._service_died:
                self._restart()
                if self._run is not None:
                    with self._guarded():
                        self._finish(failed)
        finally:
            if self._model is not None:
                say(f"The model is not on W&B. `wandb artifact put --type model {self._model[0]}` uploads it.")

    def _connect(self, before: float = math.inf) -> None:
        """Open the run, and log the recorded rows before the step `before` that W&B lacks."""
        self._run = open_run(self._config, self._folder, self._id, self._online)
        self._online = not self._run.offline
        if self._online:
            self._last_step = self._run.summary.get(STEP, 0)
        elif self._progress_file.exists():
            self._last_step = int(self._progress_file.read_text(encoding="utf-8"))
        else:  # the run was started by a release without this file
            self._last_step = max((int(row[STEP]) for row, _ in replay(RunFolder(self._folder))), default=0)
            write_text(self._progress_file, str(self._last_step))
        for row, images in replay(RunFolder(self._folder), after=self._last_step, before=before):
            self._log(row, images)

    def _restart(self, before: float = math.inf) -> None:
        # The restart is deferred to the next call, because after a signal the checkpoint must be saved first.
        if self._service_died:
            self._service_died, self._restarts = False, self._restarts + 1
            with self._guarded():
                stop_service()
                self._connect(before)

    def _log(self, row: Mapping[str, float], images: Mapping[str, Picture]) -> None:
        if self._logs_media:
            log_with_media(self._run, row, images)
        else:
            self._run.log(dict(row))
        self._last_step = int(row[STEP])

    def _finish(self, failed: bool) -> None:
        self._run.summary.update(self._summary)
        if self._model is not None:
            self._upload(*self._model)
            self._model = None
        try:
            self._run.finish(exit_code=int(failed))
        except TimeoutError:
            say(f"W&B had not sent everything in time. {sync_command(self._run)} sends the rest.")
        self._run = None
        write_text(self._progress_file, str(self._last_step))

    def _upload(self, model: Path, scores: Mapping[str, float]) -> None:
        import wandb

        artifact = wandb.Artifact(f"model-{self._id}", type="model", metadata=dict(scores))
        artifact.add_file(str(model))
        self._run.log_artifact(artifact)
        if self._online:
            size = model.stat().st_size
            say(f"W&B: uploading the model ({size / 1e6:.1f} MB)")
            artifact.wait(timeout=_UPLOAD_SECONDS + size // _SLOWEST_BYTES_PER_SECOND)
            say(f"W&B: uploaded {artifact.name}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            run, self._run = self._run, None
            if isinstance(error, ConnectionError) and self._restarts < _MAX_RESTARTS:
                self._service_died = True
                return
            say(f"W&B failed ({first_line(error)}). The run is not affected, and metrics.jsonl has every row.")
            if run is not None:
                with suppress(Exception):
                    run.finish(exit_code=1)
