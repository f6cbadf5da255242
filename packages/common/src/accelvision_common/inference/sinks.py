"""Where the results of each input go."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import Image

from accelvision_common.errors import require
from accelvision_common.inference.sources import Source
from accelvision_common.storage.outputs import Outputs

_MAX_NAME = 255  # bytes, on all common file systems


@dataclass(frozen=True)
class Sink:
    """The files of one input. Each is named by a pattern such as "{}.png", in which {} stands for `stem`.

    A pattern with a leading slash, such as "/json/{}.json", starts from `root`, and the sub-folder goes before `stem`.
    """

    source: Source
    root: Path
    """The command's --output."""
    subfolder: PurePosixPath
    stem: str
    outputs: Outputs
    summary: dict[str, Any] = field(default_factory=dict)
    """What `write` leaves for `write_summary`. It is pickled on its way to the main process."""

    @property
    def folder(self) -> Path:
        return self.root / self.subfolder

    def path(self, pattern: str) -> Path:
        if pattern.startswith("/"):
            relative = Path(pattern[1:].replace("{}", str(self.subfolder / self.stem), 1))
        else:
            relative = Path(self.subfolder, pattern.replace("{}", self.stem, 1))
        require(
            all(len(os.fsencode(part)) <= _MAX_NAME for part in relative.parts),
            f"{self.source.location}: its results would have names of more than {_MAX_NAME} bytes. Shorten its name",
        )
        return self.root / relative

    def file(self, pattern: str) -> AbstractContextManager[Path]:
        """Yields the path at which to write it. The file appears whole, or not at all."""
        return self.outputs.writing(self.path(pattern))

    def text(self, pattern: str, text: str) -> None:
        self.outputs.write_text(self.path(pattern), text)

    def image(self, pattern: str, picture: Image.Image, **options: Any) -> None:
        with self.file(pattern) as scratch:
            picture.save(scratch, **options)


def open_sinks(sources: Sequence[Source], folder: Path, outputs: Outputs) -> list[Sink]:
    """A sink for each source, within `folder`, which mirrors their sub-folders."""
    stems = _stems([source.name for source in sources])
    return [Sink(source, folder, stem.parent, stem.name, outputs) for source, stem in zip(sources, stems, strict=True)]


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
