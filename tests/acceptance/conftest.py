import shutil

import pytest

from tests.support.browsing import Dashboard

CHROMIUM_OPTIONS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # Even without a screen, each window would emulate a GPU and render an address bar, which costs more than our pages.
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,"
    "InitialWebUI,WebUIReloadButton,SpareRendererForSitePerProcess",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    from tests.support.pages import PATIENCE

    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH: apt install chromium fonts-noto-core fonts-noto-cjk")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_OPTIONS)


@pytest.fixture
def visit(browser, shell):
    """Starts a dashboard and opens its link. In every test, the page must ask only such servers, and raise nothing."""
    from tests.support.pages import PATIENCE

    context, asked, faults, started = browser.new_context(reduced_motion="reduce"), [], [], []
    context.set_default_timeout(PATIENCE)
    page = context.new_page()
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))

    def visit(*arguments, **options):
        started.append(Dashboard(shell, *arguments, **options))
        page.goto(started[-1].link)
        return page, started[-1]

    yield visit
    context.close()
    assert [url for url in asked if not url.startswith(tuple(f"{one.address}/" for one in started))] == []
    assert faults == []
    assert not any("Traceback" in one.process.err.read_text() for one in started)
