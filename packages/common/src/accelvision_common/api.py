"""All that a task outside this repository imports. docs/extending.md describes it, and examples/tint uses it.

Each name is imported at first use, so that a task's settings and definition can be read without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from accelvision_common.cli.definition import TaskDefinition as TaskDefinition
    from accelvision_common.config.settings import TrainConfig as TrainConfig
    from accelvision_common.data.dataset import Dataset as Dataset
    from accelvision_common.data.dataset import Record as Record
    from accelvision_common.data.samples import Batch as Batch
    from accelvision_common.data.samples import SampleKey as SampleKey
    from accelvision_common.data.samples import Samples as Samples
    from accelvision_common.data.splits.names import split_folders as split_folders
    from accelvision_common.inference.conversion import Converter as Converter
    from accelvision_common.inference.image_pipeline import PicturePredictor as PicturePredictor
    from accelvision_common.inference.predictor import OnnxSpec as OnnxSpec
    from accelvision_common.inference.predictor import Prepared as Prepared
    from accelvision_common.inference.stored_model import BaseStoredModel as BaseStoredModel
    from accelvision_common.media.arrays import to_image as to_image
    from accelvision_common.media.arrays import to_tensor as to_tensor
    from accelvision_common.media.images import BadSample as BadSample
    from accelvision_common.media.images import ImageFile as ImageFile
    from accelvision_common.media.images import find_images as find_images
    from accelvision_common.tracking.panels import Panels as Panels
    from accelvision_common.training.task import Goal as Goal
    from accelvision_common.training.task import Mean as Mean
    from accelvision_common.training.task import OptimizerSpec as OptimizerSpec
    from accelvision_common.training.task import Picture as Picture
    from accelvision_common.training.task import Stage as Stage
    from accelvision_common.training.task import Task as Task
else:
    _NAMES = {
        "cli.definition": ["TaskDefinition"],
        "config.settings": ["TrainConfig"],
        "data.dataset": ["Dataset", "Record"],
        "media.images": ["BadSample", "ImageFile", "find_images"],
        "media.arrays": ["to_image", "to_tensor"],
        "data.samples": ["Batch", "SampleKey", "Samples"],
        "data.splits.names": ["split_folders"],
        "inference.conversion": ["Converter"],
        "inference.image_pipeline": ["PicturePredictor"],
        "inference.predictor": ["OnnxSpec", "Prepared"],
        "inference.stored_model": ["BaseStoredModel"],
        "training.task": ["Goal", "Mean", "OptimizerSpec", "Picture", "Stage", "Task"],
        "tracking.panels": ["Panels"],
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"accelvision_common.{_MODULES[name]}"), name)
