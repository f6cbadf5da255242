"""The `predict` command's walk over its inputs."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

from tqdm import tqdm

from accelvision_common.console import is_main_process, say
from accelvision_common.data.files import IMAGE_SUFFIXES, find_files
from accelvision_common.data.images import ImageFile
from accelvision_common.data.tables import is_table, local_path, read_tables
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import RunError, UserError, require
from accelvision_common.hub import is_on_hub
from accelvision_common.inference.lanes import in_lanes, lane_count

Input = TypeVar("Input")

_LONGEST_NAME = 200  # bytes, which leaves room for our suffixes within a file system's 255


def predict_pictures(
    runtime: Runtime,
    source: Path,
    folder: Path,
    patterns: Sequence[str],
    predict: Callable[[ImageFile, Sequence[Path]], None],
    limit: int | None = None,
    columns: Sequence[str] = (),
    another: Callable[[], Callable[[ImageFile, Sequence[Path]], None]] | None = None,
) -> list[list[Path]]:
    """Call `predict` with each picture and its output paths, one for each pattern such as "{}.png".

    `another` makes a `predict` that may run at the same time as the first, which on a CPU it then does.
    A bad picture does not cost the others: it is named, and the failure is raised at the end.
    Returns the output paths of every picture, whichever process wrote them.
    """
    if (source.exists() or is_on_hub(source)) and is_table(str(source)):
        pictures, protected = _table_pictures(str(source), columns), []
    else:
        files = _find(source, folder, IMAGE_SUFFIXES, "pictures")
        pictures, protected = [ImageFile(name, path) for name, path in files.items()], list(files.values())
    outputs = _outputs([picture.name for picture in pictures], folder, patterns, protected)
    work, workers = list(zip(pictures, outputs, strict=True))[:limit], [predict]
    if another and runtime.device.type == "cpu":
        workers += [another() for _ in range(lane_count(len(work) // runtime.world_size) - 1)]
    _run(runtime, work, workers, f"{len(pictures)} pictures to {folder}")
    return outputs[:limit]


def predict_files(
    runtime: Runtime,
    source: Path,
    folder: Path,
    patterns: Sequence[str],
    predict: Callable[[Path, Sequence[Path]], None],
    suffixes: Collection[str],
    noun: str,
) -> None:
    """The same for files that are not pictures. `noun` is what messages call them."""
    files = _find(source, folder, suffixes, noun)
    outputs = _outputs(list(files), folder, patterns, list(files.values()))
    _run(runtime, list(zip(files.values(), outputs, strict=True)), [predict], f"{len(files)} {noun} to {folder}")


def _run(
    runtime: Runtime,
    work: Sequence[tuple[Input, list[Path]]],
    workers: Sequence[Callable[[Input, Sequence[Path]], None]],
    whole: str,
) -> None:
    def failure_of(predict: Callable[[Input, Sequence[Path]], None], job: tuple[Input, list[Path]]) -> str | None:
        try:
            predict(*job)
        except UserError as error:
            return str(error)
        return None

    share = work[runtime.rank :: runtime.world_size]
    with closing(in_lanes([partial(failure_of, predict) for predict in workers], share)) as outcomes:
        shown = tqdm(outcomes, "predicting", len(share), leave=False, disable=None if is_main_process() else True)
        own_failures = [failure for failure in shown if failure is not None]
    failures = [line for lines in runtime.gather(own_failures) for line in lines]
    if len(failures) == len(work) and len(set(failures)) == 1:  # the only input, or a setting that suits none
        raise UserError(failures[0])
    say(f"Wrote the results for {len(work) - len(failures)} of {whole}")
    if failures:
        raise RunError("\n  ".join(["These could not be read:", *failures]))


def _find(source: Path, folder: Path, suffixes: Collection[str], noun: str) -> dict[str, Path]:
    """The input files, by their paths within `source`."""
    source = local_path(str(source)) if is_on_hub(source) else source
    require(source.exists(), f"The input {source} does not exist.")
    if source.is_file():
        return {source.name: source}
    names = [path.relative_to(source) for path in find_files(source, suffixes)]
    if source.resolve() in folder.resolve().parents:  # earlier results are not inputs
        inside = folder.resolve().relative_to(source.resolve())
        names = [name for name in names if inside not in name.parents]
    require(names, f"There are no {noun} in {source}.")
    return {name.as_posix(): source / name for name in names}


def _table_pictures(source: str, columns: Sequence[str]) -> list[ImageFile]:
    """The `image` column. Where there are several splits, each gets a folder."""
    tables = read_tables(source, columns)
    return [
        ImageFile(_harmless(f"{split}/{picture.name}" if len(tables) > 1 else picture.name), picture.source)
        for split, table in tables.items()
        for picture in table.images("image")
    ]


def _harmless(name: str) -> str:
    """A name from a table as a relative path that leads nowhere above its folder."""
    parts = name.replace("\\", "/").replace(":", "_").replace("\0", "_").split("/")
    kept = [part.encode()[-_LONGEST_NAME:].decode(errors="ignore") for part in parts if part.strip(". ")]
    return "/".join(kept) or "picture"


def _outputs(names: Sequence[str], folder: Path, patterns: Sequence[str], inputs: Sequence[Path]) -> list[list[Path]]:
    require(not folder.is_file(), f"--output is a folder, but {folder} is a file.")
    outputs = [[folder / stem.parent / pattern.format(stem.name) for pattern in patterns] for stem in _stems(names)]
    protected = {path.resolve() for path in inputs}
    for path in (path for paths in outputs for path in paths):
        require(
            path.resolve() not in protected, f"{path} is an input and would be overwritten. Choose another --output."
        )
    return outputs


def _stems(names: Sequence[str]) -> list[PurePosixPath]:
    """Each name without its suffix. Those that would then clash, in any letter case, keep it."""
    paths = [PurePosixPath(name) for name in names]
    stems = [(path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix("") for path in paths]
    while True:  # a restored suffix can clash in turn: a.jpg beside a.png and a.jpg.png
        counts = Counter(str(stem).lower() for stem in stems)
        restored = [path if counts[str(stem).lower()] > 1 else stem for stem, path in zip(stems, paths, strict=True)]
        if restored == stems:
            break
        stems = restored
    seen: Counter[PurePosixPath] = Counter()
    numbered = []
    for stem in stems:  # only a table can have the very same name twice
        seen[stem] += 1
        numbered.append(stem if seen[stem] == 1 else stem.with_name(f"{stem.name}~{seen[stem]}"))
    return numbered
