"""Writes a model as ONNX, with all that its pipeline needs, and checks it against torch before it is kept."""

import base64
import io
import json
import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from accelvision_common.config.serialization import to_dict
from accelvision_common.console import say
from accelvision_common.errors import RunError
from accelvision_common.inference.backends.base import MAIN, Backend
from accelvision_common.inference.backends.onnx import GRAPH_PREFIX, OnnxBackend
from accelvision_common.inference.image_pipeline import ImagePipeline
from accelvision_common.inference.models import ASSETS_KEY, MODEL_KEY, PROVENANCE_KEY
from accelvision_common.inference.predictor import Predictor
from accelvision_common.inference.stored_model import BaseStoredModel, Signature
from accelvision_common.storage.formats import version_of
from accelvision_common.storage.outputs import Outputs

_TOLERANCE = 2e-3  # of an output's largest magnitude


def export_onnx(model: BaseStoredModel[Any], predictor: Predictor[Any, Any], path: Path, outputs: Outputs) -> None:
    """`predictor` is the model's, on the CPU and without fast layers."""
    pipeline, network = predictor.pipeline, predictor.network
    spec, graphs = model.onnx_spec(pipeline.options), model.graphs(pipeline.options)
    pixels = pipeline.reader.onnx_metadata() if isinstance(pipeline, ImagePipeline) else {}
    header = {"format": version_of("model"), "task": model.task, "settings": to_dict(model.spec)}
    metadata = {
        "accelvision": json.dumps({"task": model.task, **spec.metadata, **pixels}),
        MODEL_KEY: json.dumps(header | {"options": to_dict(spec.options)}),
    }
    if model.provenance:
        metadata[PROVENANCE_KEY] = model.provenance.text
    if assets := model.assets(pipeline.options):
        np.savez(archive := io.BytesIO(), allow_pickle=False, **assets)
        metadata[ASSETS_KEY] = base64.b64encode(archive.getvalue()).decode()

    main = _trace(network, spec)
    for name, graph in graphs.items():
        metadata[GRAPH_PREFIX + name] = _without_shared_weights(_trace(_Bound(network, graph.function), graph), main)
    onnx.helper.set_model_props(main, metadata)
    with outputs.writing(path) as scratch:
        onnx.save(main, scratch)
        exported = OnnxBackend(scratch, "cpu", torch.get_num_threads())
        signatures: dict[str, Signature] = {MAIN: spec, **graphs}
        gap = max(
            _disagreement(predictor.backend, exported, name, example)
            for name, signature in signatures.items()
            for example in signature.examples
        )
        if not gap <= _TOLERANCE:
            raise RunError(f"onnxruntime differs from the network by {gap:.2g}, so {path} was not written.")
    say(f"Wrote {path}. onnxruntime agrees with the network to {gap:.1e}.")


class _Bound(nn.Module):
    """A function of a network, as a module that can be traced."""

    def __init__(self, network: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.network, self.function = network, function
        self.eval()

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.network, *inputs)


def _trace(module: nn.Module, signature: Signature) -> onnx.ModelProto:
    example = signature.examples[0]
    shapes = tuple(dict(signature.free_axes.get(name, {})) for name in example)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's notices about its own internals
        try:
            program = torch.onnx.export(
                module,
                tuple(example.values()),
                input_names=list(example),
                output_names=list(signature.outputs),
                dynamic_shapes=(shapes,) if isinstance(module, _Bound) else shapes,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise RunError(f"torch {torch.__version__} cannot export this network to ONNX: {cause}") from None
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return model


def _without_shared_weights(model: onnx.ModelProto, main: onnx.ModelProto) -> str:
    """The model in base64. Each weight that `main` also has is replaced by its name there."""
    names = {one.raw_data: one.name for one in main.graph.initializer if one.raw_data}
    for one in model.graph.initializer:
        one.doc_string = names.get(one.raw_data, "")
        if one.doc_string:
            one.raw_data = b""
    return base64.b64encode(model.SerializeToString()).decode()


def _disagreement(original: Backend, exported: Backend, graph: str, example: Mapping[str, Tensor]) -> float:
    inputs = {name: tensor.numpy() for name, tensor in example.items()}
    pairs = zip(exported.run(graph, inputs), original.run(graph, inputs), strict=True)
    errors = [np.abs(found - wanted).max() / max(np.abs(wanted).max(), 1e-6) for found, wanted in pairs]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))
