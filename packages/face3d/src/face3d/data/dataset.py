"""Photos with landmarks, and the face model that goes with them."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from accelvision_common.config.settings import named_sources
from accelvision_common.data.dataset import Dataset, Purpose, Source
from accelvision_common.data.parquet import Row
from accelvision_common.data.samples import Batch, Data, Samples
from accelvision_common.data.tables import Table, local_path
from accelvision_common.errors import require
from accelvision_common.media.images import BadSample
from face3d.arguments import EvaluateArgs
from face3d.config import Config
from face3d.data.demo import OWN_FACE_MODEL, write_demo_data
from face3d.data.formats.discovery import MIN_PEOPLE, find_splits, from_named_parts, from_table
from face3d.data.records import Entry, LabelledPhoto, read_photo
from face3d.drawing import sample_sheet
from face3d.geometry.landmarks import Points
from face3d.methods.coefficients.samples import Crops
from face3d.methods.landmarks.samples import ScoredPhotos, TrainingWindows
from face3d.morphable.face_model import FaceModel
from face3d.morphable.generated import generate_head
from face3d.morphable.sources import KINDS, read_face_model
from face3d.spec import embedded


@dataclass(frozen=True, kw_only=True)
class FaceData(Data):
    face_model: FaceModel | None
    """`check` can do without one."""

    @cached_property
    def embedded_face_model(self) -> dict[str, Tensor]:
        """Its entries in a model file. They are only ever saved, so they stay on the CPU."""
        return embedded(self.face_model) if self.face_model else {}


class FaceDataset(Dataset[Config | EvaluateArgs, Entry, LabelledPhoto]):
    noun = "photos"
    min_groups = MIN_PEOPLE

    def __init__(self, settings: Config | EvaluateArgs, purpose: Purpose = "train", model: Any = None) -> None:
        super().__init__(settings, purpose, model)
        if isinstance(settings, Config) and settings.has_data and purpose != "export":
            self._face_model = _face_model(settings, local_path(named_sources(settings)[0][0]))
            require(self._face_model or purpose == "check", f"Training needs --face-model: {KINDS}.")
            self._identity_loss = self._note_identity_loss(settings)

    def _note_identity_loss(self, config: Config) -> str:
        """Its line in the summary. Its weights join the fingerprint, since they change the maths as the data does."""
        if not config.loss.feat:
            return "off: --loss.feat is 0"
        if config.arcface is None:
            return "off: it needs ArcFace weights, given with --arcface"
        require(config.arcface.is_file(), f"The ArcFace weights {config.arcface} do not exist.")
        with config.arcface.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self.findings.add_to_fingerprint(digest)
        return f"on, with {config.arcface} (SHA-256 {digest[:12]})"

    def discover(self, source: Source) -> Mapping[str, Sequence[Entry | BadSample]]:
        if source.second is not None:
            return from_named_parts(source.path, source.second, self.findings)
        return find_splits(source.path, self.settings.data_root, self.findings)

    def from_table(self, table: Table) -> Sequence[Entry]:
        return from_table(table)

    def inspect(self, entry: Entry) -> LabelledPhoto:
        return read_photo(entry, self.settings.y_axis)

    def read(self, entries: Sequence[Entry], split: str, limit: int | None) -> list[LabelledPhoto]:
        """Gives each record the other faces of its image. 300-W has a copy of the image for each of them."""
        records, faces = super().read(entries, split, limit), defaultdict[str, dict[bytes, Points]](dict)
        for record in records:
            faces[record.digest][record.landmarks.tobytes()] = record.landmarks
        return [
            replace(one, other_faces=[face for face in faces[one.digest].values() if (face != one.landmarks).any()])
            for one in records
        ]

    def describe(self, records: list[LabelledPhoto]) -> str:
        masked = sum(photo.mask is not None for photo in records)
        return super().describe(records) + (f", {masked:,} with their own masks" if masked else "")

    def samples(self, records: list[LabelledPhoto], split: str) -> Samples:
        if isinstance(self.settings, EvaluateArgs):
            spec = self.model.landmarks
            return ScoredPhotos(records, spec.size) if spec else Crops(records, self.model.camera)
        config = self.settings
        if config.network.head != "landmarks":
            return Crops(records, config.camera, config.augment if split == "train" else None)
        if split != "train":
            return ScoredPhotos(records, config.landmarks.size)
        return TrainingWindows(records, config, self._face_model)

    def build(self, splits: Mapping[str, list[LabelledPhoto]]) -> FaceData:
        if self._face_model is not None:
            self.findings.add_to_fingerprint(self._face_model.digest)
            self.findings.counts["face model"] = self._face_model.describe()
        if isinstance(self.settings, Config) and self.settings.network.head != "landmarks":
            self.findings.counts["identity loss"] = self._identity_loss
        return FaceData(**vars(super().build(splits)), face_model=self._face_model)

    def row(self, record: LabelledPhoto) -> Row:
        return {"image": record.file, "landmarks": record.landmarks} | ({"mask": record.mask} if record.mask else {})

    def draw(self, batch: Batch) -> Image.Image:
        return sample_sheet(batch)

    def write_demo(self, folder: Path) -> None:
        write_demo_data(folder)


def _face_model(config: Config, data: Path) -> FaceModel | None:
    if config.face_model is not None or (data / OWN_FACE_MODEL).is_file():
        return read_face_model(config.face_model or data / OWN_FACE_MODEL)
    return generate_head() if config.preset == "demo" else None
