from functools import cache

import pytest

from tests.contract.subjects import TASKS, Subject


@pytest.fixture(scope="session")
def subjects(tmp_path_factory):
    return cache(lambda name: Subject.create(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session", params=TASKS)
def subject(request, subjects):
    return subjects(request.param)


@pytest.fixture(scope="session")
def unbroken(subject, tmp_path_factory):
    """A run that nothing happened to. Tests must not change it."""
    return subject.train(tmp_path_factory.mktemp("unbroken") / "run")
