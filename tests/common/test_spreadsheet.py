import csv
from pathlib import Path

import pytest

from accelvision_common.io.spreadsheet import write_csv


def read_back(*row):
    write_csv(Path("table.csv"), ["name"], [row])
    with Path("table.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1]


@pytest.mark.parametrize("name", ["=SUM(A1)", " +1", "-a.png", "@home", "\tx", "007", "1e5", "3-4", "1.50", "9" * 16])
def test_what_a_spreadsheet_would_change_is_marked_as_text(name):
    assert read_back(name) == [f"'{name}"]


def test_other_names_and_all_numbers_stay_as_they_are():
    names = ["007.png", "12", "3d", 'a "b", c', "道路", "two\nlines"]
    assert read_back(*names, -1.5, None) == [*names, "-1.5", ""]
    assert Path("table.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_file_name_that_is_not_utf_8_is_escaped():
    assert read_back("a\udce9.png") == ["a\\udce9.png"]
