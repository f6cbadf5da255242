"""The commands that use a trained model, for any task: `predict`, `export` and `convert`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from accelvision_common import __version__
from accelvision_common.commands.predict.journal import open_journal, stamp
from accelvision_common.commands.predict.workers import predict_all, report
from accelvision_common.config.arguments import ConvertArgs, EvaluateArgs, ExportArgs, PredictArgs
from accelvision_common.config.settings import Precision
from accelvision_common.console import say
from accelvision_common.devices.memory import explaining_out_of_memory
from accelvision_common.devices.numerics import numerics
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import RunError, require
from accelvision_common.inference.image_pipeline import ReadsImages
from accelvision_common.inference.predictor import Execution, Predictor
from accelvision_common.inference.sinks import open_sinks
from accelvision_common.nn.cpu.folding import fold_norms
from accelvision_common.storage.layout import RUN_MODEL
from accelvision_common.storage.model_file import CHECKPOINT_MODEL
from accelvision_common.storage.originals import converts_to_ours
from accelvision_common.storage.outputs import Outputs

PredictorType = type[Predictor[Any, Any]]

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_FREE_TO_CHANGE = ("input", "output", "overwrite", "device", "batch_size")  # when `predict` continues
_LESS_MEMORY = "Free some, or choose another --device; or lower --tile or --size, if there is such a flag."


def predict(predictor_type: PredictorType, args: PredictArgs) -> None:
    failures = []
    for part in predictor_type.split_command(args):
        try:
            _predict(predictor_type, part)
        except RunError as error:  # a failing part does not stop the others
            failures.append(str(error))
    if failures:
        raise RunError("\n".join(failures))


def _predict(predictor_type: PredictorType, args: PredictArgs) -> None:
    with job(args, args.precision) as runtime:
        predictor = predictor_type.for_command(predictor_type.converter.read_model(args.model), args, runtime.device)
        predictor.execution = Execution(args.batch_size, _DTYPES[args.precision])
        if args.fast:
            fold_norms(predictor.network)
        write_results(runtime, predictor, args, files_of(args.model))


def write_results(runtime: Runtime, predictor: Predictor[Any, Any], args: Any, model_files: Sequence[Path]) -> None:
    """What `predict` does once it has its predictor. `args` is a dataclass with its flags for inputs and outputs."""
    inputs = predictor.find_inputs(args.input, args.output, args.columns)
    files = [path for source in inputs.sources for path in (source.path, *source.side_files) if path]
    outputs = Outputs(
        args.output, overwrite=args.overwrite, inputs={*files, args.input, *model_files}, source=args.input
    )
    sinks = open_sinks(inputs.sources, args.output, outputs)[: args.max_inputs]
    with open_journal(runtime, outputs, args.output, args.input, _identity(args, model_files)) as journal:
        outputs.check([args.output / name for name in predictor.summary_files()])
        failures = predict_all(runtime, predictor, sinks, journal, args.fast)
        if written := [one for index, sink in enumerate(sinks) if index not in failures for one in sink.summarized()]:
            runtime.on_main(lambda: predictor.write_summary(written, args.output, outputs))
    report(inputs, len(sinks), failures, args.output)


def _identity(args: Any, model_files: Sequence[Path]) -> object:
    """All that the results depend on, besides the inputs: the flags, and the files that they name."""
    settings = {name: value for name, value in asdict(args).items() if name not in _FREE_TO_CHANGE}
    named = [path for value in settings.values() if isinstance(value, str | Path) for path in files_of(value)]
    return __version__, settings, [stamp(path) for path in (*model_files, *named) if os.path.isfile(path)]  # noqa: PTH113


def export(predictor_type: PredictorType, args: ExportArgs) -> None:
    from accelvision_common.inference.export import export_onnx  # the other commands need no ONNX

    require(args.output.suffix == ".onnx", f"--output must end in .onnx, unlike {args.output.name}.")
    outputs = Outputs(overwrite=args.overwrite, inputs=files_of(args.model))
    outputs.check([args.output])
    model = predictor_type.converter.read_model(args.model)
    predictor = predictor_type.for_command(model, args, torch.device("cpu"))
    spec = predictor.onnx_spec()
    if isinstance(predictor, ReadsImages):
        spec = replace(spec, metadata={**spec.metadata, **predictor.reader.onnx_metadata()})
    export_onnx(predictor.network, spec, model.task, args.output, outputs)


def convert(predictor_type: PredictorType, args: ConvertArgs) -> None:
    converter, to_ours = predictor_type.converter, converts_to_ours(args.input, args.output)
    outputs = Outputs(overwrite=args.overwrite, inputs=files_of(args.input))
    outputs.check([args.output])
    model = converter.read(args)
    if to_ours:
        with outputs.writing(args.output) as scratch:
            model.write(scratch)
        say(converter.describe(model, args.output))
    else:
        converter.write_original(model, args)


@contextmanager
def job(args: PredictArgs | EvaluateArgs, precision: Precision = "fp32") -> Iterator[Runtime]:
    args.validate()
    runtime = Runtime(args.device, precision, fast=args.fast)
    # torch's own defaults are the fast ones here: they keep TF32 out of the matrix products that geometry uses.
    switches = nullcontext() if args.fast else numerics(runtime.device, "fp32", fast=False)
    with switches, explaining_out_of_memory(runtime.device, _LESS_MEMORY):
        yield runtime


def files_of(model: str | Path) -> list[Path]:
    path = Path(model).expanduser()
    return [path, path / RUN_MODEL, path / CHECKPOINT_MODEL]
