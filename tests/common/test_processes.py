"""The engine under `accelerate launch`, with real processes."""

import pytest
import torch

from accelvision_common.devices.threads import cores_per_process
from tests.common import toy
from tests.support import finish, last_weights, launch, results, rows, start

pytestmark = pytest.mark.slow

TRAIN = ("tests.common.toy", "train")


def test_two_processes_with_unequal_shares_equal_one():
    settings = ("--no-noisy", "--batch-size", 5, "--clip-norm", 1, "--val-count", 1)  # fewer samples than ranks
    toy.run("one", *settings)
    launch(*TRAIN, "--output", "two", *settings, "--micro-batch-size", 2, config="multi_cpu.yaml")
    assert results("two")["hardware"]["processes"] == 2
    torch.testing.assert_close(last_weights("two"), last_weights("one"))
    assert rows("two") == [pytest.approx(row, rel=1e-5) for row in rows("one")]
    assert results("two")["test"] == pytest.approx(results("one")["test"])


def test_a_users_batch_below_the_number_of_processes_is_refused():
    done = finish(start(*TRAIN, "--batch-size", 1, config="multi_cpu.yaml"))
    assert done.returncode != 0
    assert done.stderr.count("2 processes need at least 2") == 1


def test_without_a_config_file_all_cores_are_used():
    launch(*TRAIN, "--output", "run", "--threads", "None")
    assert results("run")["hardware"]["threads"] == cores_per_process()


def test_compilation_keeps_the_maths_and_the_names():
    settings = ("--no-noisy", "--steps", 2)
    compiled, plain = toy.run("compiled", *settings, "--compile"), toy.run("plain", *settings)
    torch.testing.assert_close(last_weights(compiled), last_weights(plain))
