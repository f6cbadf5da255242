"""The `label` command: model-labelled landmarks for photos that have none."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from PIL import Image

from accelvision_common.commands.predict.workers import WorkerPool, process, report
from accelvision_common.console import say
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import require
from accelvision_common.inference.image_reader import with_own_contrast
from accelvision_common.inference.sinks import Sink, open_sinks
from accelvision_common.storage.outputs import Outputs
from face3d.arguments import LabelArgs
from face3d.data.companions import LANDMARKS, Companions
from face3d.data.points import format_points
from face3d.detection.base import given_points
from face3d.detection.landmarkers import SUFFIXES, read_landmarker
from face3d.geometry.landmarks import Points, flaw, flip_y
from face3d.geometry.windows import Window
from face3d.methods.landmarks.search import are_one_face
from face3d.predict import FaceReconstructor, find_photos

Labeller = Callable[[Image.Image, Points | None], Points | None]
"""From a photo, and its detection if it has one, to the 68 landmarks of its largest face."""


def label(args: LabelArgs) -> None:
    runtime = Runtime(args.device, "fp32")
    model = Path(args.model).expanduser()
    labeller = _foreign(model) if model.suffix.lower() in SUFFIXES else _own(args, runtime.device)
    inputs, companions, unlabelled = find_photos(args.input, args.output), Companions(), list[str]()
    outputs = Outputs(
        args.output, overwrite=args.overwrite, inputs=[source.path for source in inputs.sources if source.path]
    )

    def label_photo(sink: Sink) -> None:
        file, labels = sink.source.content, sink.path("landmarks/{}.txt")
        copy = sink.folder / Path(file.name).name
        if copy.exists() and companions.find(copy, LANDMARKS):
            return
        photo = with_own_contrast(file)
        points = labeller(photo, given_points(file, photo.size, companions))
        if points is None or flaw(points, photo.size):
            unlabelled.append(file.location)
            return
        if copy.exists():
            require(copy.read_bytes() == file.read(), f"{copy} exists, and is another photo. Choose another --output.")
        else:
            with outputs.writing(copy) as scratch:
                scratch.write_bytes(file.read())
        outputs.write_text(labels, format_points(flip_y(points, photo.height)))
        if not (note := labels.with_name("MODEL-LABELLED.md")).exists():
            text = f"`face3d label` wrote landmarks here. They are model-labelled, by {model.name!r}.\n"
            outputs.write_text(note, text)

    def label_photos(sinks: Sequence[Sink]) -> None:
        for sink in sinks:
            label_photo(sink)

    # No patterns are checked: labels that exist are kept, and are no reason to refuse.
    sinks = open_sinks(inputs.sources, args.output, outputs)
    failures = process(runtime, WorkerPool([label_photos]), sinks, patterns=())
    report(inputs, len(inputs.sources), failures, args.output)
    if missed := [f"  {name}" for names in runtime.gather(unlabelled) for name in dict.fromkeys(names)]:
        say("\n".join(["No face was found in these, so they have no labels:", *missed]))
    say(f"The labels are model-labelled. `face3d check --data {args.output} --output DIR` draws some.")


def _own(args: LabelArgs, device: torch.device) -> Labeller:
    predictor = FaceReconstructor.load(args.model, device, face_model=args.face_model)
    return lambda photo, given: next((face.landmarks for face in predictor(photo, points=given)), None)


def _foreign(path: Path) -> Labeller:
    landmarker = read_landmarker(path)

    def landmarks(photo: Image.Image, given: Points | None) -> Points | None:
        faces = [face.points for face in landmarker(photo)]
        return next((one for one in faces if given is None or are_one_face(Window.of(one), Window.of(given))), None)

    return landmarks
