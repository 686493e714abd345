"""The web page, in Chromium."""

import re
import shutil

import pytest

import treeheap
from treeheap.server import inspection

playwright_api = pytest.importorskip("playwright.sync_api")
expect = playwright_api.expect

DISABLED_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium")
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in DISABLED_FEATURES)]
    expect.set_options(timeout=20_000)
    with (
        playwright_api.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=flags) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser):
    """A page of a phone's size, which must raise no script error and request only its own server."""
    script_errors, urls = [], []
    with browser.new_page(viewport={"width": 360, "height": 740}, has_touch=True) as new_page:
        new_page.on("pageerror", lambda error: script_errors.append(error))
        new_page.on("request", lambda request: urls.append(request.url))
        yield new_page
    assert script_errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


def assert_no_horizontal_scroll(page):
    assert page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")


def test_page_shows_translation_and_tree_by_keyboard_and_touch(page, start_server, run):
    translator = treeheap.load(run, device="cpu")
    page.goto(start_server(translator).url)
    expect(page.get_by_label("Text")).to_be_focused()
    page.keyboard.type("hgfedcba")
    expect(page.locator("#output")).to_have_text(translator.translate(["hgfedcba"])[0])
    expect(page.locator("#alternatives li").first).to_be_visible()
    expect(page.locator("#tree text:not(.mass)")).to_have_text([*"hgfedcba", "(end)"])

    first_tree = page.locator("#tree").inner_html()
    for key in ("Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="G", pressed=True)).to_be_focused()
    expect(page.locator("#tree-summary")).to_have_text(re.compile(r"“G” was read most at .* \(\d+%\)"))
    assert page.locator("#tree").inner_html() != first_tree
    page.get_by_role("button", name="E", exact=True).tap()
    expect(page.locator("#tree-summary")).to_contain_text("“E”")
    assert_no_horizontal_scroll(page)

    page.get_by_label("Text").fill("cafe\nbad猫")
    expect(page.locator("#warnings")).to_contain_text("Warning, line 2:")


def test_page_renders_markup_as_text(page, start_server, fake_translator, monkeypatch):
    markup = "<IMG SRC=X>" + "W" * 80
    trace = {"source": [markup, "</s>"], "words": [{"text": markup, "mass": [0.75, 0.0, 0.25]}]}
    monkeypatch.setattr(inspection, "trace_words", lambda translator, result: [trace])
    page.goto(start_server(fake_translator).url)
    page.get_by_label("Text").fill(markup)
    expect(page.locator("#output")).to_have_text(markup)
    expect(page.locator("#tree-summary")).to_have_text(
        f"“{markup}” was read most at the leaf “{markup}” (75%)."
    )
    assert page.locator("img").count() == 0
    assert_no_horizontal_scroll(page)


def test_page_asks_for_api_key_and_switches_language(page, start_server, create_fake_translator, monkeypatch):
    monkeypatch.setattr(inspection, "trace_words", lambda translator, result: [])
    translators = create_fake_translator("en", "de", " de"), create_fake_translator("en", "fr", " fr")
    page.goto(start_server(*translators, api_key="secret").url)
    page.get_by_label("Text").fill("cat")
    expect(page.get_by_role("alert")).to_contain_text("requires an api_key")
    page.get_by_label("API key").fill("secret")
    page.keyboard.press("Tab")
    expect(page.locator("#output")).to_have_text("CAT de")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Languages").select_option(label="English → French")
    expect(page.locator("#output")).to_have_text("CAT fr")
    expect(page.locator("#tree-summary")).to_contain_text("No tree:")
