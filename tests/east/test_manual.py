"""The walk-through of docs/east.md. test_kernel_predict.py has its Python, which needs a model that finds text."""

import json
from pathlib import Path

import pytest

from tests.documented import walk_through
from tests.east.support import TINY_BEST, write_pages


@pytest.mark.slow
def test_from_pages_to_an_exported_model():
    for seed, (name, count) in enumerate({"receipts": 12, "more-receipts": 2, "scans": 1}.items()):
        write_pages(Path(name), count, seed)
    walk_through("east", [*TINY_BEST[2:], "--steps", 4])
    assert [
        name for name in ("checked/samples.jpg", "scores/report.html", "east.onnx") if not Path(name).exists()
    ] == []
    assert len(Path("scores/samples.csv").read_text().splitlines()) == 1 + 2
    [result] = Path("found").glob("*.json")
    assert "detections" in json.loads(result.read_text())
