from functools import cache

import pytest

from tests.contract.subjects import SIXTH, TASKS, Subject

_UNBROKEN = {}


@pytest.fixture(scope="session")
def subjects(tmp_path_factory):
    return cache(lambda name: Subject.create(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session", params=[*TASKS, SIXTH])
def subject(request, subjects):
    return subjects(request.param)


@pytest.fixture(scope="session")
def unbroken(subject, tmp_path_factory):
    """A run that was never interrupted. Tests must not change it."""
    if subject.name not in _UNBROKEN:  # pytest keeps a fixture's value for only one task at a time
        _UNBROKEN[subject.name] = subject.train(tmp_path_factory.mktemp("unbroken") / "run")
    return _UNBROKEN[subject.name]


@pytest.fixture(scope="session")
def product(subject):
    """For tests of features that the five built-in tasks have and the example lacks."""
    if subject.name == SIXTH:
        pytest.skip("the sixth task has no original, and is no package")
    return subject
