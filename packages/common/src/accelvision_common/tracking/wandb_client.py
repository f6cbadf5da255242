"""Starts W&B's client, and chooses its run id, name and mode, and whether it logs media."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelvision_common.config.serialization import to_dict
from accelvision_common.config.settings import TrainConfig, WandbConfig, sweep_trial
from accelvision_common.console import say
from accelvision_common.io.atomic import write_text
from accelvision_common.tracking.record import STEP

# In seconds. By default, W&B waits 90 to start and without limit to finish.
_START_TIMEOUT, _FINISH_TIMEOUT = 20, 30


def project_name(asked: str | None, task: str) -> str:
    return re.sub(r"[/\\#?%:]", "-", asked or os.environ.get("WANDB_PROJECT") or f"accelvision-{task}")


def requested_mode(settings: WandbConfig) -> str:
    """The mode that the user named, or "auto"."""
    return (os.environ.get("WANDB_MODE") or "auto") if settings.mode == "auto" else settings.mode


def effective_mode(settings: WandbConfig) -> str:
    """The mode that the user named, or else the one that `wandb offline` or `wandb disabled` has stored."""
    if (mode := requested_mode(settings)) != "auto":
        return mode
    import wandb

    stored = wandb.Settings(silent=True, root_dir=os.environ.get("WANDB_DIR") or str(Path.cwd()))
    stored.update_from_system_settings()
    return stored.mode


def logs_media(settings: WandbConfig) -> bool:
    """Whether the user chose to give W&B their data. A stored key is not such a choice.

    The same rule holds offline, because `wandb sync` uploads everything that was logged.
    """
    if settings.media is not None:
        return settings.media
    # A sweep's agent sets WANDB_PROJECT for every trial, whether or not the user named a project.
    project = settings.project or (None if sweep_trial() else os.environ.get("WANDB_PROJECT"))
    return bool(project) or requested_mode(settings) != "auto"


def run_id(folder: Path) -> str:
    """The id that is stored in the run folder, so that a resumed run continues the same W&B run."""
    file, asked = folder / "wandb" / "id", os.environ.get("WANDB_RUN_ID")
    if not file.exists():
        write_text(file, asked or secrets.token_hex(6))
    stored = file.read_text(encoding="utf-8").strip()
    if asked and asked != stored:
        say(f"W&B: this run continues as {stored}, not as WANDB_RUN_ID={asked}. To move it there, delete {file}.")
    return stored


def open_run(config: TrainConfig, folder: Path, id: str, online: bool) -> Any:
    """A W&B run, which falls back to offline mode if it cannot connect."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb  # slow to import

    if online and not wandb.login(prompt=False, verify=False):
        say("W&B has no key, so it logs offline. `wandb login` changes that.")
    elif online:
        try:
            run = _init(config, folder, id, online=True)
        except Exception as error:
            say(f"W&B could not be reached ({first_line(error)}), so it logs offline.")
            stop_service()
        else:
            say(f"W&B: {'continuing ' if run.resumed else ''}{run.url}")
            return run
    run = _init(config, folder, id, online=False)
    say(f"W&B: upload later with {sync_command(run)}")
    return run


def _init(config: TrainConfig, folder: Path, id: str, online: bool) -> Any:
    import wandb

    name = config.wandb.name or os.environ.get("WANDB_NAME")
    run = wandb.init(
        mode="online" if online else "offline",
        dir=folder,
        id=id,
        resume="allow" if online else None,
        project=project_name(config.wandb.project, config.task),
        entity=config.wandb.entity,
        name=name or (None if online else folder.name),
        config=to_dict(config),
        allow_val_change=True,
        reinit="create_new",
        settings=wandb.Settings(
            init_timeout=_START_TIMEOUT, finish_timeout=_FINISH_TIMEOUT, finish_timeout_raises=True, console="off"
        ),
    )
    if online and not name and not run.resumed:  # a resumed run keeps its name, which its owner may have changed
        run.name = folder.name
    # We use our own step axis, since W&B drops a row whose `step=` goes back, as it does after a resume.
    run.define_metric(STEP)
    run.define_metric("*", step_metric=STEP)
    return run


def stop_service() -> None:
    """End the client's helper process, or forget one that has died. The next run then starts another."""
    import wandb

    with suppress(ConnectionError, SystemExit):  # it passes on the exit status of a service that was killed
        wandb.teardown()


def sync_command(run: Any) -> str:
    return f"`wandb sync {Path(run.dir).parent}`"


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
