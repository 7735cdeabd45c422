"""The report of a small demo, driven in headless Chromium from a folder and from a web server."""

import os
import re
import shutil

import geopandas
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import covercube
from covercube.report import build
from covercube.simulate import write
from covercube.sources import catalog

pytestmark = pytest.mark.server

SCRIPT, FORMULA, OWNER = "<script>alert(1)</script>", "=1+1", "<img src=//example.invalid/a onerror=alert(2)>"
CLASS = "<a href='//example.invalid'>Sparse</a>"
VIEWS = ["summary", "map", "zones", "forecast", "benchmark", "classify", "change", "data"]
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Holds `out`, whose index is whole, and `parts`, whose index holds as little as a large area's does."""
    folder = tmp_path_factory.mktemp("report") / "Démo folder"
    write(folder / "data", shape=(96, 96), scenes_per_season=2)
    paddocks = geopandas.read_file(folder / "data/paddocks.gpkg")
    renamed = dict(zip(paddocks["NAME"], (SCRIPT, FORMULA), strict=False))
    paddocks.loc[:1, "PROPERTY"] = OWNER
    paddocks.replace({"NAME": renamed}).to_file(folder / "data/paddocks.gpkg")
    pd.read_csv(folder / "data/ratings.csv").replace(renamed).to_csv(folder / "data/ratings.csv", index=False)
    pd.read_csv(folder / "data/plots.csv").replace("Sparse grassland", CLASS).to_csv(folder / "data/plots.csv")
    recipe = catalog.text("pipelines", "demo").replace("Sparse grassland", f'"{CLASS}"')
    (folder / "recipe.yaml").write_text(re.sub(r"radius_km: .*", "radius_km: 1", recipe))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "INLINE", 0)
        covercube.run(folder / "recipe.yaml")
    shutil.copytree(folder / "out/report", folder / "parts/report")
    covercube.report(folder / "recipe.yaml", overwrite=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        assert path, "Install Chromium with .ci/outside-tools, or set CHROMIUM to its path."
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if the page complains, raises a dialog or reaches outside its folder."""
    faults, pages = [], []

    def open_(address, **options):
        pages.append(page := browser.new_page(**options))
        own = address.rpartition("/")[0], "data:", "blob:"
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(address)
        return settled(page) if options.get("java_script_enabled", True) else page

    yield open_
    for page in pages:
        page.close()
    assert faults == []


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def follow(page, link):
    page.evaluate("document.body.ariaBusy = true")
    link.click()
    return settled(page).locator(".view.open")


def show(page, view):
    return follow(page, page.locator(f"nav a[href='#{view}']")) if view != "summary" else page.locator(".view.open")


def sheets(page, paper):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format=paper)))


@pytest.fixture(params=["whole", "in parts", "served in parts"])
def address(request, demo, tmp_path, server):
    if request.param == "served in parts":
        shutil.copytree(demo / "parts/report", tmp_path / "report")
        return f"{server.url}/report/index.html"
    return (demo / ("out" if request.param == "whole" else "parts") / "report/index.html").as_uri()


def test_every_view_draws_its_charts_and_names_stay_text(visit, address):
    page = visit(address)
    expect(page.locator(".answer")).to_contain_text("is expected to have cover under 50%")
    expect(page.locator("header .simulated")).to_be_visible()
    drawn = 0
    for name in VIEWS:
        view = show(page, name)
        expect(view).to_have_id(name)
        expect(view.locator(".chart:has(.trace, .hm)")).to_have_count(charts := view.locator(".chart").count())
        drawn += charts
    assert drawn > 20
    expect(show(page, "change").locator(".legend li", has_text=CLASS)).to_have_count(1)
    expect(page.locator("#change .xtick", has_text=CLASS).first).to_be_visible()
    expect(page.locator("a[href^='//'], .chart a, img")).to_have_count(0)
    for name in (SCRIPT, FORMULA):
        show(page, "zones").get_by_role("searchbox").fill(name)
        expect(page.locator("#list a:visible")).to_have_text([name])
        view = follow(page, page.locator("#list a:visible"))
        expect(view.locator("h2")).to_have_text(name)
        expect(view.locator(".chart:has(.trace)")).to_have_count(7)


def test_the_map_pans_zooms_and_follows_the_layer_and_the_slider(visit, address):
    page = visit(address)
    show(page, "map")
    svg, image = page.locator(".viewport svg"), page.locator(".viewport image")
    box = lambda: svg.evaluate("({viewBox: {baseVal: box}}) => [box.x, box.y, box.width]")  # noqa: E731
    whole, frame = box()[2], svg.bounding_box()
    x, y = frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2
    page.get_by_label("Zoom in").click()
    assert box() == [whole / 4, whole / 4, whole / 2]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + frame["height"] / 4, y, steps=4)
    page.mouse.up()
    assert box() == pytest.approx([whole / 8, whole / 4, whole / 2], rel=0.02)
    assert page.url.endswith("#map")
    page.get_by_label("Show it all").click()
    assert box() == [0, 0, whole]

    for layer in page.locator("#layer option").evaluate_all("options => options.map(option => option.value)"):
        page.select_option("#layer", layer)
        expect(page.locator(".layer:visible")).to_have_id(layer)
    page.select_option("#layer", "layer-main")
    expect(page.locator("#period")).to_have_text("Sep\N{EN DASH}Nov 2024")
    newest = image.get_attribute("href")
    page.locator("#time").press("ArrowRight")
    expect(page.locator("#period")).to_have_text("Forecast for Dec 2024\N{EN DASH}Feb 2025")
    assert image.get_attribute("href") != newest
    page.mouse.move(x + 9, y + 9, steps=3)
    expect(page.locator("#readout")).to_have_text(re.compile(r".+: .*\d0%"))
    name = page.locator("#readout").text_content().rpartition(": ")[0]
    page.mouse.click(x + 9, y + 9)
    expect(page.locator(".paddock.open h2")).to_have_text(name)


def test_a_phone_shows_every_view_without_scrolling_sideways_and_pinches_the_map(visit, demo):
    page = visit((demo / "out/report/index.html").as_uri(), **PHONE)
    for name in VIEWS:
        show(page, name)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, name
    follow(page, show(page, "zones").locator("#list a").first)
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    show(page, "map")
    frame, fingers = page.locator(".viewport").bounding_box(), page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90)):
        points = [{"x": 187 + side * apart, "y": frame["y"] + 200, "id": side + 1} for side in (-1, 1)]
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator(".viewport svg")).to_have_attribute("viewBox", re.compile(r"^\S+ \S+ 666\d"))


def test_a_property_file_stands_alone_and_prints_a_sheet_a_paddock(visit, demo, tmp_path):
    (file,) = (demo / "out/report/properties").glob("img-src-*/*-2024-11-30.html")
    page = visit(shutil.copy(file, tmp_path / "attachment.html").as_uri())
    expect(page.locator("h1")).to_have_text(OWNER)
    expect(page.get_by_text("How the last outlook turned out")).to_be_visible()
    assert sorted(page.locator("#list a").all_text_contents()) == [SCRIPT, FORMULA]
    show(page, "map")
    summary_sheets = sheets(follow(page, page.locator("nav a").first).page, "A4")
    view = follow(page, show(page, "zones").get_by_role("link", name=FORMULA))
    assert [sheets(page, paper) for paper in ("A4", "Letter")] == [1, 1]

    with page.expect_download() as download:
        view.get_by_text("Download CSV").click()
    table, zones = pd.read_csv(download.value.path()), pd.read_csv(demo / "out/tables/zones.csv")
    published = zones[(zones["zone"] == "'=1+1") & (zones["layer"] == "cover")]["mean"].dropna()
    assert set(table["zone"]) == {"'=1+1"}
    assert table["cover_mean"].dropna().tolist() == pytest.approx(published.tolist(), abs=1e-3)

    page.evaluate("() => { window.print = () => (window.printed = true) }")
    show(page, "zones").get_by_text("Print every page").click()
    page.wait_for_function("() => window.printed")
    assert sheets(page, "A4") == summary_sheets + 2


def test_a_mail_preview_without_scripts_still_shows_the_answer_and_every_paddock(visit, demo):
    page = visit(next((demo / "out/report/properties").glob("img-src-*/*")).as_uri(), java_script_enabled=False)
    expect(page.locator(".answer")).to_be_visible()
    expect(page.locator(".paddock:visible")).to_have_count(2)
    expect(page.locator(".paddock .still:visible")).to_have_count(8)
