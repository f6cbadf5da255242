"""The `predict` command's walk over its inputs."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from accelvision_common.console import is_main_process, say
from accelvision_common.data.images import BadSample, ImageFile, find_images
from accelvision_common.engine.runtime import Runtime
from accelvision_common.errors import RunError, require


def predict_pictures(
    runtime: Runtime,
    source: Path,
    folder: Path,
    patterns: Sequence[str],
    predict: Callable[[ImageFile, Sequence[Path]], None],
    limit: int | None = None,
) -> list[list[Path]]:
    """Call `predict` with each picture and its output paths, one for each pattern such as "{}.png".

    A bad picture does not cost the others: it is named, and the failure is raised at the end.
    Returns the output paths of every picture, whichever process wrote them.
    """
    files = _find(source, folder)
    outputs = [[folder / name.parent / pattern.format(name.name) for pattern in patterns] for name in _names(files)]
    inputs = {Path(file.location).resolve() for file in files}
    for path in (path for paths in outputs for path in paths):
        require(path.resolve() not in inputs, f"{path} is an input and would be overwritten. Choose another --output.")

    work = list(zip(files, outputs, strict=True))[:limit]
    share = work[runtime.rank :: runtime.world_size]
    own_failures = []
    for file, paths in tqdm(share, "predicting", leave=False, disable=None if is_main_process() else True):
        try:
            predict(file, paths)
        except BadSample as error:
            own_failures.append(f"  {error}")
    failures = [line for lines in runtime.gather(own_failures) for line in lines]
    say(f"Wrote the results for {len(work) - len(failures)} of {len(files)} pictures to {folder}")
    if failures:
        raise RunError("\n".join(["These could not be read:", *failures]))
    return outputs[:limit]


def _find(source: Path, folder: Path) -> list[ImageFile]:
    require(source.exists(), f"The input {source} does not exist.")
    require(not folder.is_file(), f"--output is a folder, but {folder} is a file.")
    if source.is_file():
        return [ImageFile(source.name, source)]
    files = find_images(source)
    if source.resolve() in folder.resolve().parents:  # earlier results are not inputs
        inside = folder.resolve().relative_to(source.resolve())
        files = [file for file in files if inside not in Path(file.name).parents]
    require(files, f"There are no pictures in {source}.")
    return files


def _names(files: Sequence[ImageFile]) -> list[PurePosixPath]:
    """Each input's path without its suffix. Those that would then clash, in any letter case, keep it."""
    paths = [PurePosixPath(file.name) for file in files]
    names = [path.with_suffix("") for path in paths]
    while True:  # a restored suffix can clash in turn: a.jpg beside a.png and a.jpg.png
        counts = Counter(str(name).lower() for name in names)
        renamed = [path if counts[str(name).lower()] > 1 else name for name, path in zip(names, paths, strict=True)]
        if renamed == names:
            return names
        names = renamed
