"""The arguments of the commands other than `train` and `check`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from accelvision_common.config import arguments
from accelvision_common.config.settings import Device, ImageSettings, NamedParts
from accelvision_common.errors import require
from face3d.config import CameraConfig, Jaw, YAxis

Format = Literal["obj", "mat", "png", "photo", "neutral", "textured", "glb", "all"]


@dataclass(frozen=True, kw_only=True)
class EvaluateArgs(NamedParts, ImageSettings, arguments.EvaluateArgs):
    face_model: Path | None = None
    """Where the model's licence-gated face model is, if it has moved."""
    data_root: Path | None = None
    """What the lines of a list file are relative to. Default: the nearest folder above it that has them."""
    y_axis: YAxis = "auto"
    """The labels' y axis. auto is up in files, as in the original, and down in Parquet and Hugging Face datasets."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    face_model: Path | None = None
    """Where the model's licence-gated face model is, if it has moved."""
    cropped: bool = False
    """Each photo is already an aligned crop of one face, so none is searched for."""
    detector: str | None = None
    """A learned detector in place of OpenCV's cascades: YuNet's .onnx file, dlib, or dlib's mmod .dat file."""
    refine: int = 0
    """Steps of fitting each face to its photo, after the network. 50 is a good number."""
    formats: tuple[Format, ...] = ("obj", "mat", "png")
    """Files for each face. The first three are the original's; photo is the mesh in the photo's coordinates."""
    texture_size: int = 512
    """The height, in pixels, of the texture of textured and glb."""


@dataclass(frozen=True, kw_only=True)
class PredictArgs(PredictOptions, ImageSettings, arguments.PredictArgs):
    pass


@dataclass(frozen=True, kw_only=True)
class FitArgs(ImageSettings):
    input: Path
    """A photo or a video, a folder (searched at every depth), or a Parquet or Hugging Face dataset."""
    output: Path
    """The folder for the results. Sub-folders of the input are mirrored in it."""
    face_model: Path
    """ict, which is downloaded; an ICT-FaceKit folder; a face model of ours; BFM_model_front.mat; raw Basel files."""
    landmarks: Path | None = None
    """dlib's shape_predictor_68_face_landmarks.dat, or MediaPipe's face_landmarker.task.
    Default: each photo's own NAME.pts or landmarks/NAME.txt."""
    y_axis: YAxis = "auto"
    """The y axis of those files. auto is down in NAME.pts, and up in landmarks/NAME.txt, as in the original."""
    jaw: Jaw | Literal["auto"] = "auto"
    """Whether jaw landmarks follow the visible outline, or are fixed places on the head. auto tries both."""
    same_person: bool = False
    """The photos of one folder show the same person, as their largest face, and share one identity."""
    refine: int = 0
    """Steps of fitting each face's render to its photo, at the end."""
    formats: tuple[Format, ...] = ("obj", "mat", "png", "glb")
    """Files for each face, as for predict."""
    texture_size: int = 512
    """The height, in pixels, of the texture of textured and glb."""
    columns: tuple[str, ...] = ()
    """Where a Parquet or Hugging Face dataset has other column names than ours: pairs such as image=photo."""
    max_samples: int | None = None
    """Take only the first so many photos."""
    overwrite: bool = False
    """Replace a file that is in the way, instead of moving it aside or refusing."""
    fast: bool = True
    """Work on several photos at once."""

    def validate(self) -> None:
        self.validate_images()
        require(self.max_samples is None or self.max_samples >= 1, "--max-samples must be at least 1.")

    @property
    def max_inputs(self) -> int | None:
        return self.max_samples


@dataclass(frozen=True, kw_only=True)
class ConvertArgs(arguments.ConvertArgs):
    face_model: Path | None = None
    """The face model that the original's checkpoint was trained with. Without it, predict must be given one."""
    camera: CameraConfig = field(default_factory=CameraConfig)


@dataclass(frozen=True, kw_only=True)
class LabelArgs:
    input: Path
    """A photo, or a folder that is searched at every depth."""
    output: Path
    """Gets copies of the photos, and landmarks/. If it is the input folder, only missing labels are added."""
    model: str
    """What labels them: a face3d model, dlib's shape_predictor_68_face_landmarks.dat, or MediaPipe's .task file."""
    face_model: Path | None = None
    """Where the model's licence-gated face model is, if it has moved."""
    overwrite: bool = False
    """Replace a file that is in the way, instead of moving it aside. The labels of a photo in --output always stay."""
    device: Device = "auto"
    """auto takes an accelerator if there is one."""
