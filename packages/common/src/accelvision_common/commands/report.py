"""The `report` and `dashboard` commands, which need only a task's name and panels."""

from accelvision_common.config.arguments import DashboardArgs, ReportArgs
from accelvision_common.console import say
from accelvision_common.errors import require
from accelvision_common.storage.outputs import Outputs
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.panels import Panels
from accelvision_common.tracking.report import report_page
from accelvision_common.tracking.workspace import save_workspace


def report(task: str, args: ReportArgs) -> None:
    require(args.runs, f"Name at least one run folder, as in `{task} report runs/a runs/b`.")
    require(args.output.suffix == ".html", f"--output must end in .html, but is {args.output.name}.")
    folders = [RunFolder(path) for path in args.runs]
    for folder in folders:
        require(folder.config.is_file(), f"{folder.path} is not a run folder: it has no {folder.config.name}.")
    outputs = Outputs(overwrite=args.overwrite)
    outputs.check([args.output])
    outputs.write_text(args.output, report_page(task, folders))
    say(f"Wrote {args.output}")


def dashboard(task: str, panels: Panels, args: DashboardArgs) -> None:
    print(save_workspace(task, panels, args.entity, args.project))
