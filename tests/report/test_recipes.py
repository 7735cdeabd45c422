"""Recipes that are not the demo's."""

import re
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from pyproj import Geod

from covercube.change import stage as change
from covercube.change.section import Change
from covercube.core.errors import InputError
from covercube.core.grid import Grid
from covercube.store import Variable
from tests.forecast.planted import forecast, pasture
from tests.outputs import PERCENT, fences, publish_forecast
from tests.report.pages import Page, closest, report
from tests.stores import albers, job_at, periods, publish

COVER = Variable("cover", attrs=PERCENT)


def index(output):
    return Page(output / "report/index.html")


def test_a_cube_of_ndvi_in_degrees_is_weighted_and_drawn_by_true_area(tmp_path, runner):
    grid = Grid("EPSG:4326", Affine(1, 0, 10, 0, -1, 70), (20, 20), 16)
    ndvi = np.tile(np.where(np.arange(20) < 10, 0.2, 0.8)[:, None], (3, 1, 20)).astype(np.float32)
    ndvi[1, :10] = np.nan
    with job_at(tmp_path, runner) as job:
        publish(job, {"ndvi": ndvi}, grid=grid, times=periods(3, months=1))
    report(tmp_path, runner)
    north, south = (
        abs(Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(10, y, 30, y + 10).segmentize(0.1))[0])
        for y in (60, 50)
    )
    mean, page = (0.2 * north + 0.8 * south) / (north + south), index(tmp_path)
    assert page.view("summary").text.startswith(f"NDVI averaged {mean:.2f} in May 2000.")
    assert page.chart("NDVI since")["Average"] == pytest.approx([mean, 0.8, mean], abs=1e-3)
    assert f"Under 80% was seen in Apr 2000 ({south / (north + south):.0%})." in page.text
    assert 'viewBox="0 0 10000 20000"' in page.source
    assert re.findall(r'<a href="#(\w+)">', page.source) == ["summary", "map", "data"]


def test_the_map_shows_every_period_and_a_coarser_forecast_in_its_place(tmp_path, runner):
    grid, cover = albers((18, 22), tile=8), np.random.default_rng(0).integers(30, 90, (3, 18, 22)).astype(np.float32)
    coarse = replace(grid, transform=grid.transform @ Affine.scale(2), shape=(9, 11))
    cover[0, 4, 5], median = np.nan, cover[None, 1:2, ::2, ::2]
    with job_at(tmp_path, runner) as job:
        publish(job, {"cover": cover}, grid=grid, variables=[COVER])
        publish_forecast(job, "forecast", coarse, periods(3)[-1:], median, np.full_like(median, 0.4))
    report(tmp_path, runner)
    step = np.vectorize(lambda v: "" if np.isnan(v) else f"{v // 10 * 10:.0f} to {v // 10 * 10 + 10:.0f}%")
    with np.errstate(invalid="ignore"):
        expected = step([*cover, np.kron(median[0, 0], np.ones((2, 2)))])
    assert np.array_equal(list(index(tmp_path).frames("main").values()), expected)
    assert index(tmp_path).view("summary").text.startswith(f"{18 * 22 * 0.09 * 0.4:.0f} ha (40% of the land)")


@pytest.mark.parametrize("zoned", [False, True])
def test_class_maps_without_a_forecast_lead_with_the_classes(tmp_path, runner, zoned):
    maps = np.ones((2, 20, 20), np.uint8)
    maps[0, :2], maps[1, :6] = 7, 7
    variable, grid = Variable.of_classes("land_use", {1: "Forest", 7: "<b>Cleared"}), albers((20, 20))
    with job_at(output := tmp_path / "out", runner) as job:
        publish(job, {"land_use": maps}, times=periods(2, date(2010, 1, 1), 12), variables=[variable])
        change.run(job, Change(of="land_use"))
    report(output, runner, fences({"All": shapely.box(0, 0, 20, 20)}, grid) if zoned else None)
    page = index(output)
    lead = f"The largest class in 2011 was Forest, with 25 ha (70% of the {'paddock area' if zoned else 'land'})."
    assert page.view("summary").text.startswith(lead)
    assert page.chart("Classes through time")["&lt;b>Cleared"] == pytest.approx([10, 30])
    assert "<b>Cleared 4 7 0 +7" in page.view("change").text
    assert "Direction of change" not in page.text  # the classes have no order


def test_classes_without_names_are_measured_too(tmp_path, runner):
    maps = np.full((2, 20, 20), 3, np.float32)
    maps[0, :2], maps[1, :5], maps[1, 15:] = 15, 41, np.nan
    variable = Variable.of_classes("use", {}, attrs={"layer": "use"})
    with job_at(tmp_path, runner) as job:
        publish(job, {"use": maps}, times=periods(2, date(2010, 1, 1), 12), variables=[variable])
    report(tmp_path, runner)
    lead = "The largest class in 2011 was 3, with 18 ha (67% of the land)."
    assert index(tmp_path).view("summary").text.startswith(lead)


@pytest.mark.parametrize(("clouded", "said"), [(0, True), (5, False)])
def test_a_gap_in_the_last_map_is_not_told_as_a_loss(tmp_path, runner, clouded, said):
    maps = np.ones((2, 10, 10), np.uint8)
    maps[1, :1], maps[1, 10 - clouded :] = 2, 255
    with job_at(tmp_path, runner) as job:
        publish(job, {"use": maps}, variables=[Variable.of_classes("use", {1: "Forest", 2: "Pasture"})])
    report(tmp_path, runner)
    assert ("changed most" in index(tmp_path).text) == said


def test_a_real_forecast_is_judged_as_its_scores_say(tmp_path, runner):
    arrays = pasture()
    forecast(output := tmp_path / "out", runner, arrays)
    report(output, runner, fences({"Top": shapely.box(0, 0, 27, 6)}, albers((20, 27)), owner=["Ann"]))
    errors = pd.read_csv(output / "tables/forecast_scores.csv").query("lead == 1").set_index("method")["mae"]
    page, gain = index(output), 1 - errors["model"] / errors.drop("model").min()
    assert f"was {gain:.0%} smaller than that of the best simple rule" in page.text
    assert page.chart("Error by lead")["No change"][0] == pytest.approx(errors["persistence"], abs=0.01)
    assert np.all(np.diff(page.chart("Reliability")["Under 50%"][[0, -1]]) > 80)

    own, means = Page(next(output.glob("report/properties/*/*"))), arrays["cover"][:, :6].mean((1, 2))
    tested = len(page.chart("Average cover through the test")["Observed"])
    usual = [means[step % 4 : step : 4].mean() for step in range(48 - tested, 48)]
    rules = {"No change": means[-tested - 1 : -1], "Same as last year": means[-tested - 4 : -4]}
    for rule, made in (rules | {"Usual for the time of year": usual}).items():
        assert f"{rule} {np.abs(made - means[-tested:]).mean():.1f} points" in own.text
    assert "No earlier outlook was issued, but a test forecast" in own.text

    with job_at(output, runner) as job:
        metrics = job.read_metrics("forecast")
        metrics["scores"][0]["mae"] = 1.25 * errors.drop("model").min()
        job.write_metrics("forecast", metrics)
    report(output, runner)
    assert "was 25% larger than that of the best simple rule" in index(output).text


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_a_blank_or_flat_cube_still_gets_a_report(tmp_path, runner, value):
    with job_at(tmp_path, runner) as job:
        publish(job, {"height": np.full((1, 1, 3), value, np.float32), "slope": np.full((1, 3), value, np.float32)})
    report(tmp_path, runner)
    assert ("Height averaged 0 in" if value == 0 else "Nothing was measured here.") in index(tmp_path).text
    assert not re.search(r"\bnan\b", index(tmp_path).text, re.I)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"main": "covr"}, "report.main: cube.zarr has no layer 'covr'. Did you mean 'cover'"),
        ({"rain": "sand"}, "report.rain: 'sand' is not a measurement that varies in time"),
        ({"layers": ["clay"]}, "report.layers: cube.zarr has no layer 'clay'"),
    ],
)
def test_a_layer_that_cannot_serve_is_refused(tmp_path, runner, section, message):
    with job_at(tmp_path, runner) as job:
        publish(job, {"cover": np.ones((2, 3, 3), np.float32), "sand": np.ones((3, 3), np.float32)})
    with pytest.raises(InputError, match=message):
        report(tmp_path, runner, **section)
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("zoned", [False, True])
@pytest.mark.parametrize("times", [(), periods(1, date(2018, 1, 1), 12)], ids=["undated", "dated"])
def test_maps_that_do_not_vary_in_time_are_reported_as_they_are(tmp_path, runner, zoned, times):
    ndvi, use = np.full((20, 20), 0.6, np.float32), np.ones((20, 20), np.uint8)
    ndvi[:5], use[:5] = 0.2, 2
    variable = Variable.of_classes("use", {1: "Forest", 2: "Pasture"}, static=True)
    with job_at(output := tmp_path / "out", runner) as job:
        publish(job, {"ndvi": ndvi, "use": use}, times=times, variables=[variable])
    zones = fences({"All": shapely.box(0, 0, 20, 20)}, albers((20, 20)), owner=["Ann"]) if zoned else None
    report(output, runner, zones)
    page, when = index(output), " in 2018" * len(times)
    assert page.view("summary").text.startswith(f"The largest class{when} was Forest, with 27 ha (75% of the")
    assert f"NDVI{', 2018' * len(times)} 0.50" in page.text
    assert not re.search(r"\b(2000|nan)\b", page.text, re.I)
    if zoned:
        assert [file.name for file in output.glob("report/properties/*/*")] == [f"ann{'-2018-12-31' * len(times)}.html"]


def test_unnamed_codes_get_distinct_colours_that_agree_across_the_page(tmp_path, runner):
    codes = [11, 21, 22, 23, 31, 41, 42, 43, 52, 71, 81, 82, 90, 95]
    maps = np.tile(np.float32(codes), (2, 4, 1))
    with job_at(output := tmp_path / "out", runner) as job:
        publish(job, {"use": maps}, variables=[Variable.of_classes("use", {}, attrs={"layer": "use"})])
    report(output, runner, fences({"East": shapely.box(10, 0, 14, 4)}, albers((4, 14))))
    source = index(output).source
    keys = set(re.findall(r'--c:(#\w+)" title="(\d+)"', source))
    assert sorted(int(code) for _, code in keys) == codes
    assert {*re.findall(r'--c:(#\w+)"></i>(\d+)', source)} == {key for key in keys if int(key[1]) > 80}
    assert closest([colour for colour, _ in keys], np.eye(3)) > 15


def test_the_report_is_about_a_layer_that_the_zones_measured(tmp_path, runner):
    with job_at(output := tmp_path / "out", runner) as job:
        publish(job, {"ndvi": np.full((2, 4, 4), 0.5, np.float32), "height": np.full((2, 4, 4), 12, np.float32)})
    zones = fences({"All": shapely.box(0, 0, 4, 4)}, albers((4, 4)))
    report(output, runner, zones, measured=["height"])
    assert index(output).view("summary").text.startswith("Height averaged 12 in")
    with pytest.raises(InputError, match=r"leave out 'ndvi'\. Add it to `zones\.layers`"):
        report(output, runner, zones, measured=["height"], main="ndvi")


def test_an_earlier_issue_is_not_said_to_have_put_no_land_under_a_threshold_that_it_lacked(tmp_path, runner):
    cover = np.full((3, 4, 4), 40, np.float32)
    median = np.full((2, 1, 4, 4), 45, np.float32)
    chance = np.stack([median[0] * np.nan, median[0] / 50])
    with job_at(tmp_path, runner) as job:
        cube = publish(job, {"cover": cover}, variables=[COVER])
        publish_forecast(job, "forecast", cube.grid, cube.periods[1:], median, chance)
    report(tmp_path, runner)
    assert "at 45%. It was 40%." in index(tmp_path).text
    assert "was put at" not in index(tmp_path).text
