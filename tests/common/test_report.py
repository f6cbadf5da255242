"""report.html, the comparison of runs, and the model card."""

import html
import os
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking import monitor
from accelvision_common.tracking.model_card import write_model_card
from tests.common import toy
from tests.support import refused, results


def test_a_comparison_has_a_line_for_each_run_and_the_settings_that_differ():
    toy.run("a/run"), toy.run("b/run", "--lr", 0.01, "--stop-after", 5)
    toy.main(["report", "a/run", "b/run", "--output", "both.html"])
    page = Path("both.html").read_text()
    differing = page.partition("Settings that differ")[2].partition("</table>")[0]
    assert "<tr><th>lr</th><td>0.05</td><td>0.01</td></tr>" in differing
    assert "seed" not in differing
    assert all(words in page for words in ("finished at step 10", "stopped at step 5", '<g class="run1">', "b/run"))


def test_a_report_opens_with_the_score_an_image_and_the_next_commands():
    run = toy.run("my run")
    opening = html.unescape((run / "report.html").read_text().partition("<table>")[0])
    assert f"<strong>{results(run)['best']['error']:.4g}</strong>error, validation" in opening
    assert opening.index("<strong>") < opening.index(f"toy predict --model '{run.resolve()}'") < opening.index("<img")


def test_report_refuses_what_is_no_run(capsys):
    assert "not a run folder" in refused(toy.main, ["report", "."], capsys)
    assert ".html" in refused(toy.main, ["report", toy.run("run"), "--output", "run/config.yaml"], capsys)


def test_report_destroys_no_file_of_the_users():
    toy.run("run", "--steps", 1)
    mine = Path("mine.html")
    mine.write_text("my page")
    for _ in range(2):  # the second time, the file in the way is its own
        toy.main(["report", "run", "--output", "mine.html"])
    assert [path.read_text() for path in Path().glob("mine.html.*")] == ["my page"]

    mine.write_text("edited")
    toy.main(["report", "run", "--output", "mine.html", "--overwrite"])
    assert ("<polyline" in mine.read_text(), len(list(Path().glob("mine.html.*")))) == (True, 1)


def test_a_name_that_is_not_utf8_is_shown_escaped(capfd):
    run = toy.run(os.fsdecode(b"caf\xe9"))
    assert results(run)["finished"]
    assert "<h1>caf\\udce9" in (run / "report.html").read_text()


def test_the_report_is_refreshed_between_validations(monkeypatch):
    pages, write = [], monitor.write_text
    monkeypatch.setattr(monitor, "_REPORT_INTERVAL", 0)
    monkeypatch.setattr(monitor, "write_text", lambda path, *rest: (write(path, *rest), pages.append(path.read_text())))
    toy.run("run", "--eval-every", 100)
    assert "training, at step 2" in pages[0]
    assert "finished at step 10" in pages[-1]


def test_the_model_card_has_the_scores_and_spares_a_users_file(tmp_path):
    card = ModelCard.load(toy.run("run") / "README.md")
    assert card.data.tags == ["accelvision", "toy"]
    assert "| error |" in card.text
    assert str(tmp_path) not in card.text

    Path("run/README.md").write_text("my own notes")
    assert (toy.run("run", "--steps", 12) / "README.md").read_text() == "my own notes"


def test_a_class_name_is_plain_text_in_the_model_card():
    names = [
        "![x](https://example.org/a.png)",
        "<b>a</b> & `b`",
        "_a_ **b** ~~c~~",
        "a|b\\|c",
        "a\n# b",
        "iou/stop_sign",
    ]
    run = toy.run("run", "--steps", 1)
    write_model_card(RunFolder(run), results(run) | {"best": dict.fromkeys(names, 0.5), "test": {}})
    card = (run / "README.md").read_text()
    page = MarkdownIt().enable(["table", "strikethrough"]).render(card)
    assert all(f"<td>{html.escape(name)}</td>" in page for name in names)
    assert "| iou/stop_sign |" in card


@pytest.mark.slow
def test_in_a_browser_the_slider_moves_through_the_samples():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on the PATH")
    address, problems, requests = (toy.run("<b>run") / "report.html").resolve().as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        expect(page.locator("h1")).to_have_text("<b>run")
        shown = page.locator(".frames img:visible")
        expect(shown).to_have_attribute("alt", "step 10")
        page.locator("input[type=range]").press("Home")
        expect(shown).to_have_attribute("alt", "step 4")
        expect(page.locator("output")).to_have_text("step 4")
        assert shown.evaluate("image => image.naturalWidth") == 8
        assert page.locator("polyline").first.bounding_box()["width"] > 100
    assert (problems, len([url for url in requests if not url.startswith("data:")])) == ([], 1)
