"""`python -m benchmarks.step [--count] TASK FLAGS...` trains, and prints as JSON where a warm step's time goes."""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch.utils.flop_counter import FlopCounterMode

from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.record import read_rows
from accelvision_common.training.step.optimizers import Optimizers
from accelvision_common.training.step.updater import Updater, _Objective

_COLD = 4  # warm-up steps, during which the heap grows


def main(task: str, flags: list[str], count: bool) -> dict[str, float]:
    """With `count`, the operations of a step are counted, which makes it too slow to time."""
    spent: dict[str, list[float]] = defaultdict(list)
    counter = FlopCounterMode(display=False)

    def watch(owner: type, name: str, counted: bool = False) -> None:
        method: Callable[..., Any] = getattr(owner, name)

        def watched(*arguments: Any) -> Any:
            start = time.perf_counter()
            with counter if counted else nullcontext():
                result = method(*arguments)
            spent[name].append(time.perf_counter() - start)
            return result

        setattr(owner, name, watched)

    for owner, name in ((_Objective, "forward"), (Accelerator, "backward"), (Optimizers, "finish")):
        if "--compile" not in flags:
            watch(owner, name)
    if count:
        watch(Updater, "update", counted=True)
    import_module(f"{task}.__main__").main(["train", *flags, "--log-every", "1", "--wandb.mode", "disabled"])
    if count:
        return {"operations": counter.get_total_flops()}

    run = RunFolder(Path(flags[flags.index("--output") + 1]))
    rows = read_rows(run.metrics)[_COLD:]
    seconds = [row["speed/step_seconds"] for row in rows]
    figures = {"seconds": statistics.median(seconds)}
    if run.read_results()["hardware"]["device"] != "cpu":  # accelerators run asynchronously
        return figures | {"memory": torch.accelerator.max_memory_allocated()}
    if spent:
        waiting = sum(row["speed/step_seconds"] * row["speed/data_wait_share"] for row in rows)
        figures["engine"] = 1 - (waiting + sum(sum(times[_COLD:]) for times in spent.values())) / sum(seconds)
    return figures


if __name__ == "__main__":
    counting = sys.argv[1] == "--count"
    task, *flags = sys.argv[1 + counting :]
    print(json.dumps(main(task, flags, counting)))
