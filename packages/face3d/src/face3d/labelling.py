"""The `label` command: model-labelled landmarks for photos that have none."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from accelvision_common.console import say
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import UserError, require
from accelvision_common.inference.picture_reader import with_own_contrast
from accelvision_common.inference.pipeline import process, report
from accelvision_common.inference.sinks import Sink, open_sinks
from accelvision_common.storage.outputs import Outputs
from face3d.config import LabelArgs
from face3d.data.companions import LANDMARKS, Companions
from face3d.data.points import format_points
from face3d.detection import given_points
from face3d.landmarks import COUNT, Points, flaw, flip_y
from face3d.predict import FaceReconstructor, find_photos

Labeller = Callable[[Image.Image, Points | None], Points | None]
"""From a photo, and its detection if it has one, to the 68 landmarks of its largest face."""

_DLIB_SIDE = 800  # pixels along the longer side of the photo that dlib searches


def label(args: LabelArgs) -> None:
    runtime = Runtime(args.device, "fp32")
    model = Path(args.model).expanduser()
    labeller = _dlib(model) if model.suffix == ".dat" else _own(args, runtime.device)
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
    failures = process(runtime, [label_photos], open_sinks(inputs.sources, args.output, outputs), patterns=())
    report(inputs, len(inputs.sources), failures, args.output)
    if missed := [f"  {name}" for names in runtime.gather(unlabelled) for name in dict.fromkeys(names)]:
        say("\n".join(["No face was found in these, so they have no labels:", *missed]))
    say(f"The labels are model-labelled. `face3d check --data {args.output} --output DIR` draws some.")


def _own(args: LabelArgs, device: torch.device) -> Labeller:
    predictor = FaceReconstructor.load(args.model, device, face_model=args.face_model)
    return lambda photo, given: next((face.landmarks for face in predictor(photo, points=given)), None)


def _dlib(path: Path) -> Labeller:
    """dlib's own detector finds the face, since its predictor was trained on that detector's boxes."""
    try:
        import dlib
    except ImportError:
        raise UserError(f"{path.name} is a model of dlib, which comes with the extra `label`.") from None
    try:
        detect, predict = dlib.get_frontal_face_detector(), dlib.shape_predictor(str(path))
    except RuntimeError:
        raise UserError(f"{path} is missing, or is not a shape predictor of dlib.") from None

    def landmarks(photo: Image.Image, given: Points | None) -> Points | None:
        size = [max(round(side * _DLIB_SIDE / max(photo.size)), 1) for side in photo.size]
        pixels, scale = np.array(photo.resize(size, Image.Resampling.BICUBIC)), np.divide(photo.size, size)
        boxes = list(detect(pixels))
        if given is not None:
            boxes = [box for box in boxes if box.contains(*np.rint(given.mean(axis=0) / scale).astype(int).tolist())]
        if not boxes:
            return None
        shape = predict(pixels, max(boxes, key=lambda box: box.area()))
        require(shape.num_parts == COUNT, f"{path} gives {shape.num_parts} points, and training needs {COUNT}.")
        return np.asarray((np.array([(point.x, point.y) for point in shape.parts()]) + 0.5) * scale - 0.5)

    return landmarks
