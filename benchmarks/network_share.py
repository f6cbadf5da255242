"""`python -m benchmarks.network_share TASK FLAGS...` predicts, and prints as JSON how long the network took."""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any
from unittest.mock import patch

from accelvision_common.lazy import resolve


def main(task: str, flags: list[str]) -> dict[str, float]:
    """`work` is the time from the first input to the last result, and `network` the part that the network was busy.

    Where threads have a replica each, that is their mean.
    """
    pipeline = resolve("accelvision_common.commands.predict.workers")
    predictor = import_module("accelvision_common.inference.predictor")
    calls: list[float] = []
    work: list[float] = []
    replicas, choose = [1], pipeline._for_threads

    def timed(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            times.append(time.perf_counter() - start)
            return result

        return call

    def noting_replicas(*arguments: Any) -> Any:
        predictors, are_replicas = choose(*arguments)
        replicas.append(len(predictors) if are_replicas else 1)
        return predictors, are_replicas

    with (
        patch.object(predictor, "run_batched", timed(predictor.run_batched, calls)),
        patch.object(pipeline, "_process_share", timed(pipeline._process_share, work)),
        patch.object(pipeline, "_for_threads", noting_replicas),
    ):
        import_module(f"{task}.__main__").main(["predict", *flags])
    return {"network": sum(calls) / replicas[-1], "work": sum(work)}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], sys.argv[2:])))
