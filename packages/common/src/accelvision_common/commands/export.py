"""The `export` and `convert` commands."""

from accelvision_common.config.arguments import ConvertArgs, ExportArgs
from accelvision_common.console import say
from accelvision_common.errors import require
from accelvision_common.inference.models import Execution, InferenceParts, is_onnx, open_model
from accelvision_common.storage.layout import model_files
from accelvision_common.storage.originals import converts_to_ours
from accelvision_common.storage.outputs import Outputs


def export(parts: InferenceParts, args: ExportArgs) -> None:
    from accelvision_common.inference.export import export_onnx  # `convert` needs no ONNX

    require(args.output.suffix == ".onnx", f"--output must end in .onnx, but is {args.output.name}.")
    require(not is_onnx(args.model), f"{args.model} is already an export. Give --model a run or a model file.")
    outputs = Outputs(overwrite=args.overwrite, inputs=model_files(args.model))
    outputs.check([args.output])
    model = open_model(parts, args.model, Execution(fast=False))
    export_onnx(model.stored, model.predictor(args), args.output, outputs)


def convert(parts: InferenceParts, args: ConvertArgs) -> None:
    converter, to_ours = parts.build_converter(), converts_to_ours(args.input, args.output)
    outputs = Outputs(overwrite=args.overwrite, inputs=model_files(args.input))
    outputs.check([args.output])
    model = converter.read(args)
    if to_ours:
        with outputs.writing(args.output) as scratch:
            model.write(scratch)
        say(converter.describe(model, args.output))
    else:
        converter.write_original(model, args)
