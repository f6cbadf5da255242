import pytest
import torch

from face3d.config import CameraConfig
from face3d.morphable.generated import generate_head
from face3d.rendering.scene import Scene
from tests.face3d.support import tiny_run, train
from tests.reference import state_dict


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Folders train and val, and the face model that they were rendered from."""
    root = tmp_path_factory.mktemp("photos")
    tiny_run(root)
    return root


@pytest.fixture(scope="session")
def trained(photos, tmp_path_factory):
    return train(photos, tmp_path_factory.mktemp("trained") / "run")


@pytest.fixture(scope="session")
def arcface_r18(tmp_path_factory):
    path = tmp_path_factory.mktemp("arcface") / "backbone.pth"
    torch.save(state_dict("face3d", "arcface_r18"), path)
    return path


@pytest.fixture(scope="session")
def london(real_data):
    return real_data / "face3d" / "london"


@pytest.fixture(scope="session")
def ict_file(real_data):
    return real_data / "face3d" / "ict_face.safetensors"


@pytest.fixture(scope="session")
def head():
    """The demo's, as a scene."""
    return Scene.of(generate_head(), CameraConfig())
