"""A task's W&B workspace, as code."""

from typing import Any

from accelvision_common.errors import RunError, UserError, require
from accelvision_common.tracking.panels import Panels
from accelvision_common.tracking.record import STEP
from accelvision_common.tracking.wandb_client import first_line, project_name

_SPEED = ("samples_per_second", "step_seconds", "data_wait_share")


def save_workspace(task: str, panels: Panels, entity: str | None, project: str | None) -> str:
    """Save the workspace, and return its URL."""
    import wandb

    view = workspace(task, panels, entity or "", project_name(project, task))
    require(wandb.login(prompt=False, verify=False), "W&B has no key. Run `wandb login`, then this command again.")
    try:
        view.entity = view.entity or wandb.Api().default_entity
        view.save()
    except Exception as error:  # the client's errors share no type
        raise RunError(
            f"W&B did not save the dashboard: {first_line(error)} The project {view.project} must exist: "
            "train online once, or upload an offline run with `wandb sync`."
        ) from None
    return str(view.url)


def workspace(task: str, panels: Panels, entity: str, project: str) -> Any:
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports import v2 as reports
    except ImportError:
        raise UserError("Dashboards need the dashboard extra: run `pip install wandb-workspaces`.") from None

    def curves(title: str, *keys: str) -> Any:
        return reports.LinePlot(title=title, x=STEP, y=list(keys))

    sections = {
        "Scores": [
            *(curves(name, f"val/{name}") for name in panels.scores),
            *(reports.WeavePanelSummaryTable(table_name=f"tables/{name}") for name in panels.tables),
        ],
        "Samples": [reports.MediaBrowser(media_keys=[key]) for key in panels.media],
        "Losses": [curves(name, f"train/{name}", f"val/{name}") for name in ("loss", *panels.losses)],
        "Optimisation": [
            curves("learning rates", *(f"lr/{name}" for name in panels.optimizers)),
            curves("skipped updates", "train/skipped_updates"),
        ],
        "Speed": [curves(name, f"speed/{name}") for name in _SPEED],
    }
    return workspaces.Workspace(
        name=task,
        entity=entity,
        project=project,
        settings=workspaces.WorkspaceSettings(x_axis=STEP),
        sections=[workspaces.Section(name=name, panels=shown, is_open=True) for name, shown in sections.items()],
    )
