import json
import re
import shutil
from pathlib import Path

import pytest

import treeheap
from treeheap.evidence.report import format_summary, write_report

MARKUP = "</script><img id=injected onerror=\"document.title='ran'\"> &amp; {{ 1 }}"
DISABLED_FEATURES = "gpu", "quic", "background-networking", "component-update", "sync"


@pytest.fixture
def page():
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in DISABLED_FEATURES)]
        with playwright.chromium.launch(executable_path=browser, args=flags) as chromium:
            yield chromium.new_page()


@pytest.fixture
def result_v1():
    """A word-level audit in format 1, in which one pair has the heights 4 and 5."""
    return json.loads((Path(__file__).parent / "fixtures" / "audit-v1.json").read_bytes())


def render_report(result, directory):
    write_report(directory / "report.html", result)
    return (directory / "report.html").read_text(encoding="utf-8")


def test_report_draws_the_selected_walk_escapes_text_and_fits_the_viewport(result, page, tmp_path):
    stored = json.loads(json.dumps(result))
    walk = stored["walks"][0]
    stored["model"]["name"] = stored["samples"][0]["source"] = walk["source"][0] = walk["output"][0] = MARKUP
    write_report(path := tmp_path / "report.html", stored)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())

    figure = page.locator(".walk").first
    for elements in (page.locator("#samples td"), figure.locator("button"), figure.locator("svg text")):
        assert elements.first.text_content() == MARKUP
    assert page.title() == f"Audit of {MARKUP}" and not page.locator("#injected").count()

    figure.locator("select").select_option("1")
    for token_index in (2, 1):
        figure.locator("button").nth(token_index).click()
        mass = walk["mass"][token_index][0][1]
        nodes = figure.locator("[data-node]")
        opacities = nodes.evaluate_all("nodes => nodes.map(node => +node.getAttribute('fill-opacity'))")
        edge_width = figure.locator("[data-subtree='0']").get_attribute("stroke-width")
        assert [opacity**2 for opacity in opacities] == pytest.approx(mass)
        assert float(edge_width) == pytest.approx(10 * mass[0])
    assert page.locator("#intervals circle").count() == 2 * len(result["interventions"])
    assert page.locator("#stop-mass rect").count() == len(result["stop_mass"])

    count_scrolling = "tables => tables.filter(table => table.scrollWidth > table.clientWidth).length"
    page.set_viewport_size({"width": 1200, "height": 800})
    assert page.locator("table").evaluate_all(count_scrolling) == 0
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator("table.metrics, #samples").evaluate_all(count_scrolling) == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (requests, errors) == ([path.as_uri()], [])


def test_write_report_replaces_only_a_report_and_rejects_a_newer_format(result_v1, tmp_path):
    for _ in range(2):
        write_report(tmp_path / "report.html", result_v1)
    (tmp_path / "index.html").write_text("<!doctype html>notes")
    with pytest.raises(treeheap.TreeheapError, match="cannot recognize"):
        write_report(tmp_path / "index.html", result_v1)
    with pytest.raises(treeheap.TreeheapError, match="format version 3"):
        write_report(tmp_path / "report.html", {**result_v1, "format_version": 3})


def test_write_report_renders_format_1_and_qualifies_its_correlation(result_v1, tmp_path):
    html = render_report(result_v1, tmp_path)
    assert f"{result_v1['nll']:.3f}" in html and f"{result_v1['depth_spearman']['details_zero']:+.2f}" in html
    assert "within only the pairs that have each height" in html and result_v1["format_version"] == 1


def test_report_lists_the_values_behind_the_height_correlation(result, tmp_path):
    table = re.search(r'<table id="heights">.*?</table>', render_report(result, tmp_path), re.DOTALL)[0]
    for effect in result["damage_by_height"]["details_zero"]:
        assert f"{effect['delta']:+z.3f} ({effect['sentences']})" in table


def test_report_gives_no_interval_for_a_height_that_one_pair_has(result_v1, tmp_path):
    rows = dict(re.findall(r"<tr><th>(details_zero_\d)</th>(.*?)</tr>", render_report(result_v1, tmp_path)))
    assert result_v1["interventions"]["details_zero_5"]["sentences"] == 1
    assert re.findall(r"\[(.*?)\]", rows["details_zero_5"]) == ["too few pairs"] * 2
    assert "too few pairs" not in rows["details_zero_1"]


def test_report_shows_error_rates_for_words_and_bleu_for_sentences(result, result_v1, tmp_path):
    for word_result in (result, result_v1):
        for text in (render_report(word_result, tmp_path), format_summary(word_result)):
            assert "BLEU" not in text and "symbol error" in text.lower() and "word error" in text.lower()
    html = render_report({**result, "word_level": False}, tmp_path)
    assert "BLEU" in html and "Symbol error rate" in html and "Word error rate" not in html


def test_summary_warns_if_overlap_could_not_be_checked(result):
    assert "could not be checked" not in format_summary(result)
    assert "could not be checked" in format_summary(
        {**result, "data": result["data"] | {"seen_in_training": None}}
    )
