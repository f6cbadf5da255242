"""Weights & Biases, as a view of the run that can fail without stopping it."""

import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelvision_common.atomic import write_text
from accelvision_common.config import TrainConfig, sweep_trial
from accelvision_common.console import say
from accelvision_common.settings import to_dict
from accelvision_common.task import Masks, Picture
from accelvision_common.tracking.record import STEP

# In seconds. Left alone, W&B waits 90 to start and for ever to finish.
_START_TIMEOUT, _FINISH_TIMEOUT = 20, 30


class WandbRun:
    def __init__(self, config: TrainConfig, folder: Path) -> None:
        self._run: Any = None
        mode: str = config.wandb.mode
        if mode == "auto":
            mode = os.environ.get("WANDB_MODE") or "auto"
        if mode != "disabled":
            with self._guarded():
                self._start(config, folder, mode)

    def _start(self, config: TrainConfig, folder: Path, mode: str) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        os.environ.setdefault("WANDB_SILENT", "true")
        import wandb  # takes a second, so only the main process of a run that wants it pays

        if mode not in ("offline", "dryrun"):
            if not wandb.login(prompt=False, verify=False):
                say("W&B has no key, so it logs offline. `wandb login` changes that.")
            else:
                try:
                    self._run = _init(config, folder, "online")
                    say(f"W&B: {self._run.url}")
                except Exception as error:
                    say(f"W&B could not be reached ({first_line(error)}), so it logs offline.")
                    wandb.teardown()
        if self._run is None:
            self._run = _init(config, folder, "offline")
            say(f"W&B: upload later with `wandb sync {Path(self._run.dir).parent}`")
        # Our own axis, since W&B drops a row whose `step=` goes back, as it does after a resume.
        self._run.define_metric(STEP)
        self._run.define_metric("*", step_metric=STEP)

    def log(self, row: Mapping[str, float], pictures: Mapping[str, Picture]) -> None:
        if self._run is None:
            return
        with self._guarded(), tempfile.TemporaryDirectory() as scratch:
            self._run.log({**row, **_tables(row), **_media(pictures, Path(scratch))})

    def summarize(self, values: Mapping[str, Any]) -> None:
        if self._run is not None:
            with self._guarded():
                self._run.summary.update(dict(values))

    def upload(self, model: Path, scores: Mapping[str, float]) -> None:
        if self._run is not None:
            import wandb

            with self._guarded():
                artifact = wandb.Artifact(f"model-{self._run.id}", type="model", metadata=dict(scores))
                artifact.add_file(str(model))
                self._run.log_artifact(artifact)

    def finish(self, failed: bool) -> None:
        run, self._run = self._run, None
        if run is not None:
            with self._guarded():
                run.finish(exit_code=int(failed))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"W&B failed ({first_line(error)}). Training goes on, and metrics.jsonl has every row.")
            self.finish(failed=True)


def project_name(asked: str | None, task: str) -> str:
    return re.sub(r"[/\\#?%:]", "-", asked or os.environ.get("WANDB_PROJECT") or f"accelvision-{task}")


def _init(config: TrainConfig, folder: Path, mode: Any) -> Any:
    import wandb

    id_file = folder / "wandb" / "id"  # so that a resumed run continues the same W&B run
    if not id_file.exists():
        write_text(id_file, sweep_trial() or secrets.token_hex(6))
    return wandb.init(
        mode=mode,
        dir=folder,
        id=id_file.read_text().strip(),
        resume="allow" if mode == "online" else None,
        project=project_name(config.wandb.project, config.task),
        entity=config.wandb.entity,
        name=config.wandb.name or folder.name,
        config=to_dict(config),
        allow_val_change=True,
        reinit="create_new",
        settings=wandb.Settings(init_timeout=_START_TIMEOUT, finish_timeout=_FINISH_TIMEOUT, console="off"),
    )


def _tables(row: Mapping[str, float]) -> dict[str, Any]:
    """Each group of scores named val/GROUP/NAME, such as one for each class, as a table."""
    import wandb

    groups: dict[str, list[list[Any]]] = {}
    for key, value in row.items():
        if parts := re.fullmatch(r"val/([^/]+)/(.+)", key):
            groups.setdefault(parts[1], []).append([parts[2], value])
    return {f"tables/{group}": wandb.Table(columns=["name", group], data=rows) for group, rows in groups.items()}


def _media(pictures: Mapping[str, Picture], scratch: Path) -> dict[str, Any]:
    import wandb

    def overlaid(masks: Masks) -> Any:
        names = dict(masks.class_names)
        layers = {layer: {"mask_data": labels, "class_labels": names} for layer, labels in masks.labels.items()}
        return wandb.Image(masks.photo, masks=layers)

    media: dict[str, Any] = {}
    for name, picture in pictures.items():
        media[f"samples/{name}"] = wandb.Image(picture.image, caption=picture.caption or None)
        if picture.masks:
            media[f"masks/{name}"] = [overlaid(masks) for masks in picture.masks]
        meshes = [_mesh(glb, scratch) for glb in picture.meshes]
        if objects := [*map(wandb.Object3D, picture.point_clouds), *meshes]:
            media[f"objects/{name}"] = objects
    return media


def _mesh(glb: bytes, folder: Path) -> Any:
    """W&B takes a binary mesh only as a file, which it copies when the row is logged."""
    import wandb

    path = folder / f"{secrets.token_hex(6)}.glb"
    path.write_bytes(glb)
    return wandb.Object3D(str(path))


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
