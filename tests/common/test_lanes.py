import threading
import time

import pytest
import torch
from PIL import Image
from torch import nn

from accelvision_common.atomic import replacing
from accelvision_common.devices.runtime import Runtime
from accelvision_common.errors import RunError
from accelvision_common.inference.folders import predict_pictures
from accelvision_common.inference.lanes import in_lanes, lane_count, twin


@pytest.fixture
def runtime():
    before = torch.get_num_threads()
    yield Runtime("cpu", threads=2)
    torch.set_num_threads(before)


def test_two_pictures_are_written_at_once_and_a_bad_one_is_named(runtime, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for index in range(10):
        Image.new("RGB", (index + 1, 4)).save(photos / f"{index}.png")
    (photos / "bad.png").touch()
    both = threading.Barrier(2, timeout=60)

    def predict(file, outputs):
        width = file.rgb().width
        with replacing(outputs[0]) as scratch:
            scratch.write_text(f"{width} {torch.get_num_threads()}")
            if width <= 2:
                both.wait()

    with pytest.raises(RunError, match=r"bad\.png: the file is empty"):
        predict_pictures(runtime, photos, tmp_path / "out", ["{}.txt"], predict, another=lambda: predict)
    written = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert written == {f"{index}.txt": f"{index + 1} 1" for index in range(10)}
    assert torch.get_num_threads() == 2


def test_results_keep_their_order_and_no_worker_has_two_items(runtime):
    def worker():
        busy = threading.Lock()

        def work(item):
            assert busy.acquire(blocking=False)
            time.sleep(item % 3 / 200)
            busy.release()
            return item

        return work

    assert list(in_lanes([worker(), worker()], range(30))) == list(range(30))


def test_a_failure_ends_the_work(runtime):
    seen = []

    def work(item):
        seen.append(item)
        if item == 3:
            raise RunError("the disk is full")

    with pytest.raises(RunError, match="full"):
        list(in_lanes([work, work], range(1000)))
    assert (len(seen) < 10, torch.get_num_threads()) == (True, 2)


@pytest.mark.parametrize(("threads", "items", "lanes"), [(1, 99, 1), (2, 7, 1), (2, 8, 2), (6, 99, 3), (32, 99, 4)])
def test_lanes_leave_no_thread_over(threads, items, lanes, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert lane_count(items) == lanes


def test_a_twin_shares_only_the_weights():
    network = nn.Sequential(nn.BatchNorm2d(3))
    other = twin(network)
    assert other[0] is not network[0]
    assert other[0].weight is network[0].weight
    assert other[0].running_mean is network[0].running_mean
