"""The `check` command."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from PIL import Image

from accelvision_common.atomic import replacing
from accelvision_common.config import TrainConfig
from accelvision_common.console import say, table
from accelvision_common.data.parquet import Row, write_parquet
from accelvision_common.data.samples import Batch, Data, fixed_keys, spread
from accelvision_common.errors import require

Config = TypeVar("Config", bound=TrainConfig)
TaskData = TypeVar("TaskData", bound=Data)


def check_data(
    config: Config,
    read_data: Callable[[Config], TaskData],
    draw: Callable[[TaskData, Batch], Image.Image],
    write_demo_data: Callable[[Path], None],
    table_rows: Callable[[Config], Iterable[Row]],
) -> None:
    """Print the counts and every problem.

    A `config.output` that ends in .parquet gets the `table_rows`; any other is a folder for a picture of samples.
    """
    if config.data is None:
        say("No --data was given: checking the generated demo data.")
        with tempfile.TemporaryDirectory() as folder:
            write_demo_data(Path(folder))
            check_data(replace(config, data=folder), read_data, draw, write_demo_data, table_rows)
        return

    data = read_data(config)
    findings = data.findings
    print(table(findings.counts))
    for kind, lines in (("warning", findings.warnings), ("error", findings.errors)):
        for line in lines:
            print(f"{kind}: {line}")
    parquet = config.output if config.output and config.output.suffix.lower() == ".parquet" else None
    if config.output is not None and parquet is None:
        batch = data.train.batch(fixed_keys(spread(len(data.train), data.train.max_batch_size or 8)))
        with replacing(config.output / "samples.jpg") as scratch:
            draw(data, batch).save(scratch, quality=92)
        say(f"Drew samples, as training sees them, in {config.output / 'samples.jpg'}")
    require(
        not findings.errors or config.skip_bad,
        f"{len(findings.errors)} of the samples cannot be used. Fix them, or train with --skip-bad.",
    )
    if parquet is not None:
        require(
            parquet.resolve().parent not in (Path(config.data).resolve(), Path(config.data, "data").resolve()),
            f"In there, {parquet.name} would be read in place of your files from now on. Write it elsewhere.",
        )
        say(f"Wrote {write_parquet(parquet, table_rows(config)):,} rows to {parquet}")
    say("The data can be trained on.")
