"""`evaluate --output` lists each sample's scores, and draws the worst samples."""

import csv
import html
import re
import shutil
from pathlib import Path

import pytest


def rows_of(folder):
    with Path(folder, "samples.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def evaluate(product):
    return lambda model, output: product.main(
        ["evaluate", "--model", model, "--data", product.data, "--output", output]
    )


def test_the_samples_are_listed_in_order_and_the_first_are_drawn(evaluate, unbroken):
    evaluate(unbroken, "scores")
    header, *rows = rows_of("scores")
    assert (header[-1], {row[-1] for row in rows}) == ("trained_on", {"0"})
    names, deciding = [row[0].removeprefix("'") for row in rows], [float(row[1]) for row in rows if row[1]]
    assert len(set(names)) == len(names) > 1
    assert deciding in (sorted(deciding), sorted(deciding, reverse=True))
    page = Path("scores/report.html").read_text()
    assert [html.unescape(name) for name in re.findall(r"<h3>\d+\. (.*)</h3>", page)] == names[:24]
    assert page.count("<img") >= len(names[:24])


def test_a_run_keeps_its_own_report(evaluate, unbroken):
    run = Path(shutil.copytree(unbroken, "run"))
    evaluate(run, run)
    assert (run / "report.html").read_bytes() == (unbroken / "report.html").read_bytes()
    assert "<h3>" in (run / "worst-samples.html").read_text()
