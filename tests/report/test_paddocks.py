"""A planted district of two owners. A pixel is 0.09 ha, and the record runs from MAM 2000 to SON 2004."""

import re

import numpy as np
import pandas as pd
import pytest
import shapely

from covercube.report import build
from covercube.store import Variable
from tests.outputs import PERCENT, fences, publish_forecast
from tests.report.pages import Page, picture, report
from tests.stores import albers, job_at, periods, publish

GRID, TIMES = albers((20, 40), tile=16), periods(19)
SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"
SHAPES = {
    SCRIPT: shapely.box(0, 0, 10, 20),
    FORMULA: shapely.Polygon([(10, 0), (20, 0), (26, 20), (10, 20)]),
    "Secret Gully": shapely.Polygon([(20, 0), (40, 0), (40, 20), (26, 20)]),
    "Beyond": shapely.box(50, 0, 60, 10),
}
ZONES = fences(SHAPES, GRID, owner=["Añn & Co", "Añn & Co", "Bo Hidden", "Bo Hidden"])
ROWS, COLS = np.indices(GRID.shape)
THEIRS = shapely.contains_xy(SHAPES["Secret Gully"], COLS + 0.5, ROWS + 0.5)
WHOLLY_THEIRS = shapely.covers(SHAPES["Secret Gully"], shapely.box(COLS, ROWS, COLS + 1, ROWS + 1))


def district(output, runner, count=None, neighbour=95, where=WHOLLY_THEIRS, zones=ZONES):
    """Cover rises a point a season from 41, but is 25 in the first paddock's top five rows.

    Each issue expects 44 in the first paddock with an 80% chance of being under 50, and 62 with 20% elsewhere.
    """
    times = TIMES[:count]
    cover = 41 + np.arange(len(times), dtype=np.float32)[:, None, None] * np.ones(GRID.shape, np.float32)
    cover[:, :5, :10], cover[:, where] = 25, neighbour
    issues = TIMES[17 : len(times)]
    median, chance = (np.tile(np.where(COLS < 10, *pair), (len(issues), 2, 1, 1)) for pair in ((44.0, 62), (0.8, 0.2)))
    median[..., where], chance[..., where] = neighbour, neighbour < 50
    variables = [Variable("cover", attrs=PERCENT), Variable("rain", attrs={"units": "mm"})]
    with job_at(output, runner) as job:
        publish(job, {"cover": cover, "rain": 2 * cover}, grid=GRID, times=times, variables=variables)
        publish_forecast(job, "forecast", GRID, issues, median, chance)
    return report(output, runner, zones)


def anns(output):
    return sorted(output.glob("report/properties/ann-co-*/*.html"))


@pytest.fixture(scope="module")
def output(tmp_path_factory, runner):
    district(output := tmp_path_factory.mktemp("district") / "out", runner)
    return output


def test_the_report_opens_with_the_area_at_risk_as_the_alerts_give_it(output):
    alerts, text = pd.read_csv(output / "tables/alerts.csv"), Page(output / "report/index.html").view("summary").text
    assert text.startswith(f"{alerts['expected_hectares'].sum():.0f} ha (")
    assert "is expected to have cover under 50% in Dec 2004\N{EN DASH}Feb 2005." in text
    assert f"1 {SCRIPT} Añn & Co 14 ha 80% 62% 2 {FORMULA} Añn & Co 4.7 ha 20% 50%" in text
    assert "It has not been tested" in text


def test_a_paddock_page_holds_its_own_history_and_outlook(output):
    page = Page(output / "report/index.html").paddock(SCRIPT)
    means = (25 + 3 * (41 + np.arange(19))) / 4
    assert page.chart("Cover and rain")["Average"] == pytest.approx(means)
    assert page.chart("Cover and rain")["Rain (mm)"] == pytest.approx(2 * means)
    assert page.chart("Share of land")["Under 50%"] == pytest.approx([100] * 9 + [25] * 10)
    assert page.chart("Outlook")["Forecast"] == pytest.approx([means[-1], 44, 44])
    assert page.chart("Outlook")["Usual"] == pytest.approx([np.median(means[3::4]), np.median(means[::4])], abs=0.01)
    assert "14 ha (80% of the land) is expected" in page.text
    assert "Too few tests have been made to give a likely range." in page.text
    assert page.csv["cover_mean"].dropna().to_numpy() == pytest.approx(means)
    assert page.csv.loc["2004-12-01", "cover_forecast_hectares_below_50"] == pytest.approx(14.4, abs=0.01)


def test_names_stay_text_in_the_page_and_in_the_csv(output):
    for file in (output / "report/index.html", *anns(output)):
        assert "<script>alert" not in Page(file).source
        assert set(Page(file).paddock(FORMULA).csv["zone"]) == {"'=1+1"}


def test_a_paddock_off_the_grid_says_so(output):
    assert "lies outside the mapped area" in Page(output / "report/index.html").paddock("Beyond").text


def test_a_property_file_does_not_depend_on_the_neighbours(output, tmp_path, runner):
    others = fences(
        {**SHAPES, "Secret Gully": shapely.box(30, 0, 40, 8)}, GRID, owner=[*ZONES["owner"][:2], "Cy", "Di"]
    )
    district(tmp_path / "out", runner, neighbour=5, zones=others)
    one, other = (
        re.sub(r"(data |Data</td><td class=text>)\w{8}", "", anns(o)[0].read_text("utf-8"))
        for o in (output, tmp_path / "out")
    )
    assert one == other
    assert not re.search("Secret Gully|Bo Hidden|data-file=", one)
    assert Page(output / "report/index.html").text != Page(tmp_path / "out/report/index.html").text


def test_no_picture_of_a_property_holds_a_neighbours_pixel(tmp_path, runner):
    district(tmp_path / "out", runner, where=THEIRS)
    assert "90% or more" in Page(tmp_path / "out/report/index.html").frames("main")["Sep\N{EN DASH}Nov 2004"]
    page = Page(anns(tmp_path / "out")[0])
    assert {*np.unique(list(page.frames("main").values()))} == {"", "under 30%", "40 to 50%", "50 to 60%", "60 to 70%"}
    pictures = re.findall(r"data:image/png;base64,[\w+/=]+", page.source)
    assert len(pictures) > 20
    assert max(np.array(picture(address)).max() for address in pictures) == 5  # the neighbour's step is the eighth


def test_the_next_season_keeps_the_last_file_and_says_how_its_outlook_did(tmp_path, runner):
    district(output := tmp_path / "out", runner, count=18)
    (first,) = anns(output)
    before = first.read_bytes()
    district(output, runner)
    assert [file.name for file in anns(output)] == ["ann-co-2004-08-31.html", "ann-co-2004-11-30.html"]
    assert first.read_bytes() == before
    assert "turned out" not in Page(first).text
    said = "The outlook from Jun\N{EN DASH}Aug 2004 put cover in Sep\N{EN DASH}Nov 2004 at 62%. It was 59%. "
    assert said + "Land under 50% was put at 20%, and was 0%." in Page(anns(output)[1]).paddock(FORMULA).text


def test_nothing_is_done_until_an_input_changes_or_a_file_is_lost(tmp_path, runner):
    district(output := tmp_path / "out", runner)
    written = (output / "report/index.html").stat().st_mtime_ns
    assert report(output, runner, ZONES).computed == 0
    assert (output / "report/index.html").stat().st_mtime_ns == written
    anns(output)[0].unlink()
    assert report(output, runner, ZONES).computed
    assert len(anns(output)) == 1
    report(output, runner, ZONES, title="Three <i>runs</i>", noun="block")
    assert "Three <i>runs</i> 4 blocks" in Page(output / "report/index.html").text


def test_what_the_index_has_no_room_for_lies_beside_it_until_it_has(tmp_path, runner, monkeypatch):
    monkeypatch.setattr(build, "INLINE", 5000)
    district(output := tmp_path / "out", runner)
    source = Page(output / "report/index.html").source
    assert "<article" not in source
    assert set(re.findall(r'data-file="parts/([^"]+)"', source)) == {f.name for f in output.glob("report/parts/*")}
    assert Page(anns(output)[0]).source.count("<article") == 2
    monkeypatch.undo()
    report(output, runner, ZONES, title="Whole")
    assert Page(output / "report/index.html").source.count("<article") == 4
    assert not list(output.glob("report/parts/*"))
