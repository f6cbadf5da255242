import pytest

from tests.cyclegan.support import train, write_images


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Unaligned data, with domains of unequal size and images of several sizes."""
    root = tmp_path_factory.mktemp("images")
    for seed, (folder, count) in enumerate({"trainA": 9, "trainB": 11, "testA": 3, "testB": 4}.items()):
        write_images(root / folder, count, seed)
    return root


@pytest.fixture(scope="session")
def trained(images, tmp_path_factory):
    return train(images, tmp_path_factory.mktemp("trained") / "run")
