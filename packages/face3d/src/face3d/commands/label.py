"""The `label` command, which labels the landmarks of images with a model."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image

from accelvision_common.api import TorchBackend
from accelvision_common.commands import WorkerPool, process, report_failures
from accelvision_common.console import say
from accelvision_common.devices import Runtime
from accelvision_common.errors import require
from accelvision_common.inference import Sink, find_image_inputs, is_onnx, open_sinks, with_own_contrast
from accelvision_common.storage import Outputs
from face3d import load
from face3d.arguments import LabelArgs
from face3d.data.labels import given_points
from face3d.data.points import format_points
from face3d.data.side_files import LANDMARKS, SideFiles, attach_side_files
from face3d.detection.landmarkers import SUFFIXES, read_landmarker
from face3d.geometry.landmarks import Points, flip_y, invalid_reason
from face3d.geometry.windows import Window, is_same_face

Labeller = Callable[[Image.Image, Points | None], Points | None]
"""Takes an image and its given points, if any. Returns the 68 landmarks of its largest face."""


def label(args: LabelArgs) -> None:
    runtime = Runtime(args.device, "fp32")
    model = Path(args.model).expanduser()
    labeller = _library_labeller(model) if model.suffix.lower() in SUFFIXES else _model_labeller(args, runtime.device)
    inputs = attach_side_files(find_image_inputs(args.input, args.output, ()))
    side_files, unlabelled = SideFiles(), list[str]()
    outputs = Outputs(
        args.output, overwrite=args.overwrite, inputs=[source.path for source in inputs.sources if source.path]
    )

    def label_image(batch: Sequence[Sink]) -> None:
        [sink] = batch
        file, labels = sink.source.content, sink.path("landmarks/{}.txt")
        copy = sink.folder / Path(file.name).name
        if copy.exists() and side_files.find(copy, LANDMARKS):
            return
        image = with_own_contrast(file)
        points = labeller(image, given_points(file, image.size, side_files))
        if points is None or invalid_reason(points, image.size):
            unlabelled.append(file.location)
            return
        if copy.exists():
            require(
                copy.read_bytes() == file.read(), f"{copy} exists, and is a different image. Choose another --output."
            )
        else:
            with outputs.writing(copy) as scratch:
                scratch.write_bytes(file.read())
        outputs.write_text(labels, format_points(flip_y(points, image.height)))
        if not (note := labels.with_name("MODEL-LABELLED.md")).exists():
            text = f"`face3d label` wrote landmarks here. They are model-labelled, by {model.name!r}.\n"
            outputs.write_text(note, text)

    # No patterns are checked: existing labels are kept, so they are no reason to stop.
    sinks = open_sinks(inputs.sources, args.output, outputs)
    failures = process(runtime, WorkerPool([label_image], TorchBackend(torch.nn.Identity())), sinks, patterns=())
    report_failures(inputs, len(inputs.sources), failures, args.output)
    if missed := [f"  {name}" for names in runtime.gather(unlabelled) for name in dict.fromkeys(names)]:
        say("\n".join(["No face was found in these, so they have no labels:", *missed]))
    say(f"The labels are model-labelled. `face3d check --data {args.output} --output DIR` draws some.")


def _model_labeller(args: LabelArgs, device: torch.device) -> Labeller:
    predictor = load(args.model, args.face_model, args.device if is_onnx(args.model) else device)
    return lambda image, given: next((face.landmarks for face in predictor(image, points=given)), None)


def _library_labeller(path: Path) -> Labeller:
    landmarker = read_landmarker(path)

    def landmarks(image: Image.Image, given: Points | None) -> Points | None:
        faces = [face.points for face in landmarker(image)]
        return next((one for one in faces if given is None or is_same_face(Window.of(one), Window.of(given))), None)

    return landmarks
