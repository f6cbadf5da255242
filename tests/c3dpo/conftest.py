import pytest

from tests.c3dpo.support import train, write_npz


@pytest.fixture(scope="session")
def animals(tmp_path_factory):
    return write_npz(tmp_path_factory.mktemp("animals") / "animals.npz", 60)


@pytest.fixture(scope="session")
def trained(animals, tmp_path_factory):
    return train(animals, tmp_path_factory.mktemp("trained") / "run", "--network.init-std", 0.3)
