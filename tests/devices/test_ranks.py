"""Two ranks on the emulated device. Each is a machine of its own, since the device has only one index."""

import pytest
import torch
import torch.nn.functional as F

from tests.contract.jobs import succeed
from tests.support import last_weights, results, rows

pytestmark = [pytest.mark.npu, pytest.mark.emulated]

TWO = {"processes": 2, "machines": True}


def test_sync_bn_gives_the_update_of_one_whole_batch(subject, monkeypatch):
    steady = ["train" if flag == "frozen" else flag for flag in subject.exact if not flag.endswith("freeze-bn")]
    settings = (*steady, "--batch-size", 5, "--stop-after", 1, "--eval-every", 1, "--precision", "fp32")
    # On channels-last input the CPU's BatchNorm sums in float32, which alone moves a gradient by up to 1%.
    batch_norm = F.batch_norm
    monkeypatch.setattr(F, "batch_norm", lambda x, *args, **kwargs: batch_norm(x.contiguous(), *args, **kwargs))
    whole = subject.train("whole", *settings)
    succeed(subject.main, subject.command("run", *settings, "--device", "npu", "--sync-bn"), **TWO)
    assert results("0/run")["hardware"].items() >= {"device": "npu", "processes": 2}.items()

    def training(run):
        return {name: value for name, value in rows(run)[0].items() if name.startswith("train/")}

    def statistics(run):
        return {name: value for name, value in last_weights(run).items() if ".running_" in name}

    assert training("0/run") == pytest.approx(training(whole), rel=1e-3)
    torch.testing.assert_close(statistics("0/run"), statistics(whole), rtol=1e-3, atol=1e-4)
