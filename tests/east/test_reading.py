"""Lines and reading order."""

import numpy as np
import pytest

from east.geometry.reading_order import lines_and_order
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


def column(left, top, lines, width=240, words=1, pitch=16):
    """Of text that is 12 px high. Its last line is short."""
    step = (width + 4) / words
    return [
        [box(left + step * (word + 0.5) - 2, top + pitch * line, step - 4, 12) for word in range(words)]
        for line in range(lines - 1)
    ] + [[box(left + 20, top + pitch * (lines - 1), 40, 12)]]


@pytest.mark.parametrize("words", [1, 5])
@pytest.mark.parametrize("degrees", [0, 5])
def test_columns_of_prose_are_read_one_after_the_other(words, degrees):
    title, footer = [[box(380, 20, 600, 24)]], [[box(380, 300, 700, 12)]]
    columns = [line for place in range(3) for line in column(258 * place, 60 + 5 * place, 9 - place, words=words)]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([(cos, sin), (-sin, cos)])
    assert_read_as([[word @ turn for word in line] for line in title + columns + footer])


def test_a_table_of_long_items_and_short_prices_is_read_across():
    items, prices = column(0, 60, 9, width=400), column(440, 60, 9, width=60)
    assert_read_as([item + price for item, price in zip(items, prices, strict=True)])


def test_words_along_a_curve_are_one_line():
    above = [arc(200, 200, 150, 24, start, start + 40) for start in (-66, -20, 26)]
    below = [arc(200, 200, 150, 24, start, start - 40) for start in (223, 177)]
    assert_read_as([above, [box(200, 190, 120, 30)], below])


@pytest.mark.parametrize("count", [0, 1, 3])
def test_no_text_one_text_and_copies(count):
    assert sorted(lines_and_order([box(50, 50, 40, 10)] * count)[1]) == list(range(count))
