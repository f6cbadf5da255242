import pytest

from tests.c3dpo.motions import from_all_sides, walker, write_poses
from tests.c3dpo.support import TINY_BEST, train, write_npz


@pytest.fixture(scope="session")
def animals(tmp_path_factory):
    return write_npz(tmp_path_factory.mktemp("animals") / "animals.npz", 60)


@pytest.fixture(scope="session")
def trained(animals, tmp_path_factory):
    return train(animals, tmp_path_factory.mktemp("trained") / "run", "--network.init-std", 0.3)


@pytest.fixture(scope="session")
def person_model(tmp_path_factory):
    """A few steps of best on Human3.6M's joints, without names."""
    folder = tmp_path_factory.mktemp("person")
    data = write_poses(folder / "walk.npz", from_all_sides(walker(count=100)), frame_ids=range(100))
    return train(data, folder / "run", *TINY_BEST, "--val-fraction", 0, "--steps", 12)
