"""Pitfalls 15 to 21: which scenes there are, and when."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import covercube
from covercube import InputError, ReadError
from tests.rasters import ORIGIN, SEASON, catalog, cubed, flat, grids, item, months, netcdf, recipe, tif

SUM = {"v": {"from": "s", "reduce": "sum"}}


def test_pitfall_15_a_scene_belongs_to_its_solar_day(tmp_path, server):
    scene = item(tmp_path, "a", "2019-12-31T23:50:00.5Z", {"value": flat(7)})
    source = {"stac": {"url": server.publish([scene]), "collection": "scenes"}}
    cube = cubed(tmp_path, source, area=scene["bbox"], time={"start": 2019, "end": 2020, "step": "year"})
    assert_array_equal(cube.v.max(["x", "y"]), [np.nan, 7])
    assert cubed(tmp_path, source, area=scene["bbox"], time={"start": 2020, "end": 2020, "step": "year"}).v.max() == 7


def test_pitfall_16_the_overlap_of_one_pass_counts_once(tmp_path):
    def scene(name, when, rows, platform="landsat-8"):
        return item(
            tmp_path, name, when, {"value": flat(7)}, transform=ORIGIN @ Affine.translation(0, rows), platform=platform
        )

    scenes = [scene("north", "2020-04-01T23:59:50Z", 0), scene("south", "2020-04-02T00:00:14Z", 2)]
    assert cubed(tmp_path, {"stac": catalog(tmp_path, scenes)}).v_count[0, :, 0].values.tolist() == [1] * 6
    scenes.append(scene("other", "2020-04-02T00:20:00Z", 0, "landsat-7"))
    assert cubed(tmp_path, {"stac": catalog(tmp_path, scenes)}).v_count[0, :, 0].values.tolist() == [2] * 4 + [1] * 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("MOD13Q1.A2020097.h31v11.061.2020114000000", {}), ("MOD13Q1.A2020097.h31v11.061.2021001000000", {})),
        (("LC08_L2SP_094075_20200406_20200410_02_T1", {}), ("LC08_L2SP_094075_20200406_20200822_02_T1", {})),
        (
            ("f1", {"odc:region_code": "094075", "dea:dataset_maturity": "interim", "created": "2021-01-01T00:00:00Z"}),
            ("a2", {"odc:region_code": "094075", "dea:dataset_maturity": "final", "created": "2020-05-01T00:00:00Z"}),
        ),
    ],
)
def test_pitfall_17_only_the_best_processing_of_an_acquisition_is_used(tmp_path, old, new, order):
    values = np.int16([[1, 1]]), np.int16([[2, -1]])
    scenes = [
        item(tmp_path, name, "2020-04-06T00:10:00Z", {"value": v}, **more)
        for (name, more), v in zip((old, new), values, strict=True)
    ]
    cube = cubed(tmp_path, {"stac": catalog(tmp_path, scenes[::order]), "bands": {"value": {"nodata": -1}}})
    assert_array_equal(cube.v[0, 0], [2, np.nan])
    assert pd.read_csv(tmp_path / "out/tables/scenes.csv").scene.tolist() == [new[0]]


def test_pitfall_18_null_dates_and_blank_platforms(tmp_path):
    days = {"start_datetime": "2020-05-24T00:00:00Z", "end_datetime": "2020-06-08T23:59:59.999Z", "platform": ""}
    scenes = [
        item(tmp_path, f"{craft}09A1.A2020145.h31v11.061.2020170000000", None, {"value": flat(v)}, **days)
        for craft, v in (("MOD", 1), ("MYD", 3))
    ]
    source = {"stac": {"url": catalog(tmp_path, scenes), "where": {"platform": ["terra", "aqua"]}}}
    cube = cubed(tmp_path, source, time={"start": "2020-03", "end": "2020-08"})
    assert_array_equal([cube.v[:, 0, 0], cube.v_count[:, 0, 0]], [[2, np.nan], [2, 0]])


@pytest.mark.parametrize("time", [{}, {"start": 2019, "end": 2020}])
def test_pitfall_19_december_joins_next_summer_and_part_seasons_are_dropped(tmp_path, time):
    stamps = pd.date_range("2019-01-01", "2020-12-01", freq="MS")
    cube = cubed(tmp_path, {"grids": netcdf(tmp_path / "r.nc", grids(stamps, rain=np.arange(1, 25)))}, SUM, time=time)
    assert months(cube) == ["2019-03", "2019-06", "2019-09", "2019-12", "2020-03", "2020-06", "2020-09"]
    assert cube.v.sel(time="2019-12-01").mean() == 12 + 13 + 14


def test_pitfall_20_missing_days_never_look_like_drought(tmp_path):
    days = pd.date_range("2020-03-01", "2021-02-28")
    rain = np.full((len(days), 2, 2), 2.0)
    rain[:4, 0, 0] = rain[:5, 0, 1] = rain[:92, 1, 0] = np.nan
    held = ~(days.month.isin([6, 7, 8]) | (days.month == 10))
    outcome = covercube.cube(
        recipe(tmp_path, {"grids": netcdf(tmp_path / "r.nc", grids(days[held], rain=rain[held]))}, SUM)
    )
    total = outcome.store.dataset().v
    assert_allclose(total[0], [[184, np.nan], [np.nan, 184]])
    assert_allclose(total[:, 1, 1], [184, np.nan, np.nan, 180])
    assert outcome.tables["Periods short of data"] == [
        {"layers": "v", "no scenes": "2020-06", "some missing": "2020-09"}
    ]


def stops_short(request, page):
    return page | {"links": []}


def repeats(request, page, seen=[]):  # noqa: B006
    seen[:] = [*seen[-1:], *page["features"]] if request.body.get("token") else page["features"]
    return page | {"features": list(seen) if page["features"] else [], "numberMatched": None}


def circles(request, page):
    return page | {"links": [link | {"body": request.body} for link in page["links"]]}


@pytest.mark.parametrize("quirk", [None, stops_short, repeats, circles, "large pages fail", "busy"])
def test_pitfall_21_every_item_is_found_once_whatever_the_pages_do(tmp_path, server, quirk):
    first = item(tmp_path, "a", "", {"value": flat(7)})
    times = ({"datetime": f"{date(2020, 3, 1) + timedelta(n)}T01:00:00Z", "eo:cloud_cover": 2 * n} for n in range(45))
    url = server.publish(
        [first | {"id": f"a{n}", "properties": first["properties"] | each} for n, each in enumerate(times)]
    )
    server.page = quirk if callable(quirk) else server.page
    server.fault = lambda request: {
        "large pages fail": 500 if request.body.get("limit", 0) > 10 else None,
        "busy": (429, 503, None)[len(server.requests) % 3] if "stac" in request.path else None,
    }.get(quirk)
    source = {"stac": {"url": url, "collection": "scenes", "page": 16, "where": {"eo:cloud_cover": {"lt": 80}}}}
    assert covercube.plan(recipe(tmp_path, source, area=first["bbox"], time=SEASON)).tables["Work"][0]["scenes"] == 40


def test_a_search_that_keeps_failing_is_an_error_not_an_empty_cube(tmp_path, server):
    server.fault = lambda request: 503 if request.method == "POST" else None
    with pytest.raises(ReadError, match=r"search of .* failed"):
        cubed(
            tmp_path, {"stac": {"url": f"{server.url}/stac", "collection": "c"}}, area=[146, -21, 147, -20], time=SEASON
        )


def test_the_default_end_waits_for_every_layer_and_for_latency(tmp_path):
    today = date.today()
    days = pd.date_range(today - timedelta(400), today)
    long = {"grids": netcdf(tmp_path / "long.nc", grids(days, v=1))}
    short = {"grids": netcdf(tmp_path / "short.nc", grids(days[:-100], v=1))}
    for other, waited in ((short, 100), (long | {"latency": 200}, 201)):
        cube = cubed(tmp_path, None, {"a": "a", "b": "b"}, sources={"a": long, "b": other}, time={"step": "month"})
        assert cube.time_bnds.values[-1, 1] == np.datetime64((today - timedelta(waited - 1)).replace(day=1))


def test_a_name_that_reads_as_two_dates_is_refused(tmp_path):
    tif(tmp_path / "LC08_L2SP_094075_20200406_20200822_02_T1.tif", flat(1))
    with pytest.raises(InputError, match="2020-04-06 or 2020-08-22"):
        cubed(tmp_path, {"files": f"{tmp_path}/*_{{time:%Y%m%d}}_*.tif"})


@pytest.mark.parametrize(
    "pattern", ["{time:%Y/%m/%d}/{asset}.tif", "{asset}/x_{time:%Y%j}_*.tif", "**/{time:%Y}/{asset}-{time:%d%b%Y}.tif"]
)
def test_assets_find_their_scene_in_any_folder_layout(tmp_path, pattern):
    for day, quality in ((date(2020, 3, 5), 0), (date(2020, 4, 9), 1), (date(2020, 5, 30), 0)):
        for asset, value in (("red", day.day), ("qa", quality)):
            tif(
                tmp_path / "d" / pattern.format(time=day, asset=asset).replace("**", "a/b").replace("*", "v1"),
                flat(value),
            )
    source = {"files": f"{tmp_path}/d/{pattern}", "bands": {"red": {}}, "mask": {"asset": "qa", "keep": 0}}
    assert (cubed(tmp_path, source).v == 17.5).all()


def test_a_scene_that_lacks_its_mask_is_an_error(tmp_path):
    tif(tmp_path / "20200401_red.tif", flat(1))
    source = {
        "files": f"{tmp_path}/{{time:%Y%m%d}}_{{asset}}.tif",
        "bands": {"red": {}},
        "mask": {"asset": "qa", "keep": 0},
    }
    with pytest.raises(InputError, match="scene 20200401 has no asset 'qa'"):
        cubed(tmp_path, source)
