import pytest
import torch

from tests.east.support import tiny_run, train
from tests.reference import state_dict


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    tiny_run(root)
    return root


@pytest.fixture(scope="session")
def trained(pages, tmp_path_factory):
    return train(pages, tmp_path_factory.mktemp("trained") / "run")


@pytest.fixture(scope="session")
def original_checkpoint(tmp_path_factory):
    """As the original writes it after a run on several devices."""
    path = tmp_path_factory.mktemp("saved_model") / "3T256_latest.pth"
    torch.save({f"module.{key}": value for key, value in state_dict("east", "advanced_east").items()}, path)
    return path
