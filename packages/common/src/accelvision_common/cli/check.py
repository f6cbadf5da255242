"""The `check` command."""

import tempfile
from dataclasses import replace
from pathlib import Path

from accelvision_common.atomic import replacing
from accelvision_common.config import TrainConfig
from accelvision_common.console import say, table
from accelvision_common.data.dataset import AnyDataset
from accelvision_common.data.loading import build_data, table_rows
from accelvision_common.data.parquet import write_parquet
from accelvision_common.data.samples import fixed_keys, spread
from accelvision_common.errors import require


def check_data(kind: type[AnyDataset], config: TrainConfig) -> None:
    """Print the counts and every problem.

    A `config.output` that ends in .parquet gets the samples as a table; any other is a folder for a picture of some.
    """
    dataset = kind(config, "check")
    if config.data is None:
        say("No --data was given: checking the generated demo data.")
        with tempfile.TemporaryDirectory() as folder:
            dataset.write_demo(Path(folder))
            check_data(kind, replace(config, data=folder))
        return

    data = build_data(dataset)
    findings = data.findings
    print(table(findings.counts))
    for level, lines in (("warning", findings.warnings), ("error", findings.errors)):
        for line in lines:
            print(f"{level}: {line}")
    parquet = config.output if config.output and config.output.suffix.lower() == ".parquet" else None
    if config.output is not None and parquet is None:
        batch = data.train.batch(fixed_keys(spread(len(data.train), data.train.max_batch_size or 8)))
        with replacing(config.output / "samples.jpg") as scratch:
            dataset.draw(batch).save(scratch, quality=92)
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
        say(f"Wrote {write_parquet(parquet, table_rows(kind, config)):,} rows to {parquet}")
    say("The data can be trained on.")
