"""Lines and reading order."""

import numpy as np
import pytest

from east.reading import lines_and_order
from tests.east.support import arc, box

# As they are read. The amounts lie a little higher or lower than their items.
RECEIPT = [
    [box(200, 30, 240, 40)],
    [box(50, 80, 60, 16), box(120, 81, 60, 16), box(360, 77, 50, 16)],
    [box(70, 98, 100, 16), box(250, 99, 8, 14), box(360, 96, 50, 16)],
    [box(360, 116, 50, 16)],
    [box(60, 150, 80, 28), box(350, 154, 70, 16)],
]


def assert_read_as(lines):
    words = [word for line in lines for word in line]
    numbers = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    shuffled = np.random.default_rng(0).permutation(len(words))
    found_lines, order = lines_and_order([words[index] for index in shuffled])
    assert (found_lines.tolist(), order.tolist()) == (numbers[shuffled].tolist(), shuffled.tolist())


@pytest.mark.parametrize("degrees", [0, 4, -12, 30])
def test_rows_are_read_across_and_then_down_however_the_page_is_skewed(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    assert_read_as([[word @ np.array([(cos, sin), (-sin, cos)]) for word in line] for line in RECEIPT])


def test_words_along_a_curve_are_one_line():
    above = [arc(200, 200, 150, 24, start, start + 40) for start in (-66, -20, 26)]
    below = [arc(200, 200, 150, 24, start, start - 40) for start in (223, 177)]
    assert_read_as([above, [box(200, 190, 120, 30)], below])


@pytest.mark.parametrize("count", [0, 1, 3])
def test_no_text_one_text_and_copies(count):
    assert sorted(lines_and_order([box(50, 50, 40, 10)] * count)[1]) == list(range(count))
