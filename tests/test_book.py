"""Every built page, as Chromium shows it at the width of a phone."""

import os
import re
import shutil
import socket
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
HTML = ROOT / "book/_build/html"
SOURCES = ("book/**/*.md", "book/**/*.ipynb", "nbs/**/*.ipynb")
PAGES = sorted(
    path.relative_to(ROOT).with_suffix(".html").as_posix()
    for pattern in SOURCES
    for path in ROOT.glob(pattern)
    if not {"_build", ".ipynb_checkpoints"} & set(path.parts)
)
PHONE = {"width": 375, "height": 740}

SETTLED = """async () => {
  await window.MathJax?.startup?.promise;
  const drawing = () =>
    window.vegaEmbed && document.querySelector(".chart-view:not([data-finished])");
  for (let tick = 0; tick < 600 && drawing(); tick++) await new Promise((go) => setTimeout(go, 50));
}"""
READ = """() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const prose = document.body.cloneNode(true);
  all("pre, code, script, style, svg, mjx-container", prose).forEach((node) => node.remove());
  const marks = ".role-mark > *";
  return {
    prose: prose.textContent,
    code: all("div.cell pre").map((node) => node.textContent).join("\\n"),
    badMaths: all("mjx-merror, mjx-mtext[style*='red']").length,
    emptyCharts: all(".chart-view").filter((view) => !view.querySelector(marks)).length,
    unevaluated: all(".problematic, .system-message").map((node) => node.textContent),
    tracebacks: all(".output.traceback").length,
    links: all("a[href]").map((link) => link.href),
    width: document.documentElement.scrollWidth,
    reach: Math.max(0, ...all("article :is(p, table, pre, img, svg)").map((node) => {
      // Whatever sits in a scrolling box can be reached; what the theme clips cannot.
      for (let box = node.parentElement; box.tagName !== "ARTICLE"; box = box.parentElement)
        if (getComputedStyle(box).overflowX === "auto") return 0;
      return node.getBoundingClientRect().right;
    })),
  };
}"""


@cache
def anchors(path):
    soup = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
    return {node["id"] for node in soup.find_all(id=True)}


def leads_nowhere(link):
    """Whether a link within the book is broken. Outside links are not followed."""
    url = urlsplit(link)
    if url.scheme != "file":
        return False
    path = Path(url2pathname(url.path))
    return not path.exists() or bool(url.fragment and unquote(url.fragment) not in anchors(path))


def faults(page, path):
    """Open `path` and return what is wrong with it, as {kind: evidence}."""
    outside, failed, errors = [], [], []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    page.route(re.compile("^https?:"), refuse)
    page.on("requestfailed", lambda request: failed.append(request.url))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto(path.as_uri())
    page.evaluate(SETTLED)
    seen = page.evaluate(READ)
    prose, width = seen["prose"], max(seen["width"], seen["reach"])
    found = {
        "missing chart": seen["emptyCharts"]
        or re.findall(r"alt\.\w*Chart\(\.\.\.\)", seen["code"]),
        "raw TeX": seen["badMaths"] or re.findall(r"\\[A-Za-z(\[]+|\$\$|\$[A-Za-z]\S*", prose),
        "directive": re.findall(r"^# ?\|.*", seen["code"] + "\n" + prose, re.MULTILINE),
        "unevaluated": seen["unevaluated"] or re.findall(r"\{eval\}", prose),
        "traceback": seen["tracebacks"],
        "broken link": sorted(filter(leads_nowhere, set(seen["links"]))),
        "overflow": width > page.viewport_size["width"] + 1 and f"{width} pixels wide",
        "network request": outside,
        "missing file": sorted(filter(leads_nowhere, failed)),
        "script error": errors,
    }
    return {kind: evidence for kind, evidence in found.items() if evidence}


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        unavailable("The browser tests need chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport=PHONE)
    yield page
    page.close()


@pytest.fixture
def book():
    if not HTML.exists():
        unavailable("The book is not built; run `make book`.")
    return HTML


@pytest.mark.parametrize("name", [*PAGES, "search.html", "genindex.html"])
def test_page_has_no_faults(page, book, name):
    assert faults(page, book / name) == {}


def test_menu_opens_on_a_phone(page, book):
    page.goto((book / "book/index.html").as_uri())
    page.locator(".primary-toggle:visible").click()
    page.locator(".bd-sidebar-primary").get_by_role("link", name="The ledger").click()
    page.wait_for_url("**/ledger.html")
    assert page.locator("table.ledger tbody tr").count() > 0


GOOD = """<h1 id="top">Title</h1><p>It cost $1,794.</p><a href="#top">Up</a>
<div class="chart-view"><svg><g class="role-mark"><path d="M0 0H9"/></g></svg></div>
<div style="overflow-x: auto"><table style="width: 900px"><tr><td>Wide</td></tr></table></div>"""
BAD = [
    ("missing chart", '<div class="chart-view"></div>'),
    ("missing chart", '<div class="chart-view"><svg><g class="role-mark"></g></svg></div>'),
    ("missing chart", '<div class="cell"><pre>alt.LayerChart(...)</pre></div>'),
    ("raw TeX", r'<span class="math">\(x^2\)</span>'),
    ("raw TeX", "<p>Let $n $ be even.</p>"),
    ("raw TeX", "<mjx-container><mjx-merror>Missing brace</mjx-merror></mjx-container>"),
    ("directive", '<div class="cell"><pre>x = 1\n#| export</pre></div>'),
    ("unevaluated", "<p>About {eval}<code>p</code>.</p>"),
    ("traceback", '<div class="output traceback">ValueError</div>'),
    ("broken link", '<a href="absent.html">Away</a>'),
    ("broken link", '<a href="#absent">Down</a>'),
    ("overflow", '<div style="width: 900px">Wide</div>'),
    ("overflow", '<div style="overflow-x: clip"><p style="width: 900px">Cut off</p></div>'),
    ("missing file", '<img src="absent.png">'),
    ("script error", "<script>absent()</script>"),
]


def small_page(folder, extra):
    path = folder / "page.html"
    path.write_text(f"<!doctype html><article>{GOOD}{extra}</article>")
    return path


def test_good_page_passes(page, tmp_path):
    assert faults(page, small_page(tmp_path, "")) == {}


@pytest.mark.parametrize(("kind", "html"), BAD)
def test_bad_page_fails(page, tmp_path, kind, html):
    assert list(faults(page, small_page(tmp_path, html))) == [kind]


def test_network_request_fails(page, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/script.js"
        path = small_page(tmp_path, f'<script src="{url}"></script>')
        assert faults(page, path) == {"network request": [url]}
