"""The `export` command: ONNX that is checked against the network before it is kept."""

import json
import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from accelvision_common.console import say
from accelvision_common.errors import RunError
from accelvision_common.inference.predictor import OnnxSpec
from accelvision_common.storage.outputs import Outputs

_TOLERANCE = 2e-3  # of an output's largest magnitude


def export_onnx(network: nn.Module, spec: OnnxSpec, task: str, path: Path, outputs: Outputs) -> None:
    """Trace `network` on the first of the examples, and compare onnxruntime with it on all."""
    examples = spec.examples
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's notices about its own internals
        try:
            program = torch.onnx.export(
                network,
                tuple(examples[0].values()),
                input_names=list(examples[0]),
                output_names=list(spec.outputs),
                dynamic_shapes=tuple(dict(spec.free_axes[name]) for name in examples[0]),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise RunError(f"torch {torch.__version__} cannot export this network to ONNX: {cause}") from None
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    onnx.helper.set_model_props(model, {"accelvision": json.dumps({"task": task, **spec.metadata})})
    with outputs.writing(path) as scratch:
        onnx.save(model, scratch)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        gap = max(_disagreement(network, session, example) for example in examples)
        if not gap <= _TOLERANCE:
            raise RunError(f"onnxruntime differs from the network by {gap:.2g}, so {path} was not written.")
    say(f"Wrote {path}. onnxruntime agrees with the network to {gap:.1e}.")


@torch.no_grad()
def _disagreement(network: nn.Module, session: Any, example: Mapping[str, Tensor]) -> float:
    expected = network(*example.values())
    wanted = [tensor.numpy() for tensor in ([expected] if isinstance(expected, Tensor) else expected)]
    got = session.run(None, {name: tensor.numpy() for name, tensor in example.items()})
    errors = [np.abs(a - b).max() / max(np.abs(b).max(), 1e-6) for a, b in zip(got, wanted, strict=True)]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))
