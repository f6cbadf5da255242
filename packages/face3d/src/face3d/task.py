"""Face reconstruction as a task for the engine."""

from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.tasks.base import FaceTask
from face3d.tasks.coefficients import CoefficientTask
from face3d.tasks.landmarks import LandmarkTask


def build_task(config: Config, data: FaceData) -> FaceTask:
    return (LandmarkTask if config.network.head == "landmarks" else CoefficientTask)(config, data)
