from dataclasses import replace
from datetime import date

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.features import shapes

from covercube import InputError
from covercube.classify.stage import foresee
from covercube.prospect import Prospect
from covercube.store import Variable
from tests.classify.scenes import (
    GRID,
    NAMES,
    classify,
    imagery,
    layer,
    plots,
    publish_cube,
    section,
    table,
    vegetation,
    write_raster,
)


def write_polygons(path, truth, crs="EPSG:4326"):
    found = list(shapes(truth.astype("uint8"), transform=GRID.transform))
    columns = {"Type": [NAMES[code] for _, code in found], "code": [code for _, code in found]}
    outlines = [shapely.geometry.shape(outline) for outline, _ in found]
    geopandas.GeoDataFrame(columns, geometry=outlines, crs=GRID.crs).to_crs(crs).to_file(path)


def test_a_coarser_raster_of_floats_is_remapped_named_and_coloured(job, truth, tmp_path):
    coarse = replace(GRID, transform=GRID.transform @ Affine.scale(2))
    write_raster(tmp_path / "coarse.tif", truth[::2, ::2].astype("float32") * 10, coarse, nodata=-3.4e38)
    classes = {3: {"name": "Trees", "colour": "#004400"}, 20: "Grass"}
    store = classify(job, labels={"path": "coarse.tif", "remap": {10: "trees"}}, classes=classes, ignore=70).store
    expected = np.select([truth == 1, truth == 2], [3, 20], np.nan)[::2, ::2].repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(layer(job, "labels", "labels")[0], expected)
    assert store.variable("classes").classes == {3: "Trees", 20: "Grass"}
    assert store.variable("classes").attrs["class_colours"][0] == "#004400"


@pytest.mark.parametrize(
    ("settings", "codes"),
    [
        ({"labels": {"path": "types.gpkg", "attribute": "type"}}, [1, 2, 3]),
        ({"labels": {"path": "types.gpkg", "attribute": "Type"}, "classes": NAMES}, [1, 2, 7]),
        (
            {"labels": {"path": "types.gpkg", "attribute": "code", "where": {"type": ["grass", "Water"]}}},
            [np.nan, 2, 7],
        ),
    ],
)
def test_polygons_in_another_crs_become_their_pixels(job, truth, tmp_path, settings, codes):
    write_polygons(tmp_path / "types.gpkg", truth)
    classify(job, **settings)
    np.testing.assert_array_equal(layer(job, "labels", "labels")[0], np.select([truth == c for c in NAMES], codes))


def test_a_named_class_does_not_take_the_code_of_an_ignored_one(job, truth):
    store = classify(job, labels={"path": "types.tif", "remap": {2: "Grass", 7: "Water"}}, ignore=1).store
    assert store.variable("classes").classes == {2: "Grass", 3: "Water"}


def test_the_first_rule_that_fits_decides(job, tmp_path):
    forests, other, use = vegetation(0), vegetation(1), vegetation(2)
    land_use = Variable.of_classes("use", {1: "Grazing", 2: "Crops", 7: "Town"}, static=True)
    publish_cube(job, {**imagery(forests[None]), "use": use}, variables=[land_use])
    write_raster(tmp_path / "forests.tif", forests.astype("uint8"))
    write_polygons(tmp_path / "other.gpkg", other)
    maps = {"forests": "forests.tif", "other": {"path": "other.gpkg", "attribute": "Type"}, "use": {"from": "use"}}
    rules = [
        {"class": "Urban", "when": {"use": "town"}},
        {"class": "Acacia", "when": {"forests": 1, "other": "Forest"}},
        {"class": "Mangrove", "when": {"forests": 7}},
        {"class": "Mangrove", "when": {"other": "Water"}},
        {"class": "Grassland", "when": {"use": 1, "forests": [1, 2]}},
        {"class": "Non-forest"},
    ]
    classes = {0: "Non-forest", 1: "Acacia", 5: "Grassland", 6: "Mangrove"}
    classify(job, labels={"maps": maps, "rules": rules}, classes=classes, ignore="Urban")
    tests = [use == 7, (forests == 1) & (other == 1), (forests == 7) | (other == 7), use == 1]
    np.testing.assert_array_equal(layer(job, "labels", "labels")[0], np.select(tests, [np.nan, 1, 6, 5], 0))


def test_a_class_layer_of_the_cube_lends_its_names_from_any_season_of_the_year(job):
    truth = vegetation()
    types = np.where(np.arange(4)[:, None, None] == 2, truth, np.nan)
    arrays, variables = {**imagery(np.stack([truth] * 4)), "types": types}, [Variable.of_classes("types", NAMES)]
    publish_cube(job, arrays, months=3, start=date(2018, 3, 1), variables=variables)
    store = classify(job, labels={"from": "types", "remap": {"water": "Grass"}}, step="year").store
    assert store.variable("classes").classes == {1: "Forest", 2: "Grass"}
    np.testing.assert_array_equal(layer(job, "labels", "labels")[0], truth.clip(max=2))


def test_dated_points_label_their_own_september_years_whose_seasons_are_the_features(job, tmp_path):
    years = np.stack([vegetation(seed) for seed in range(3)])
    seasons = np.zeros((14, *GRID.shape), int)
    seasons[3::4] = years  # only the DJF of each year shows the class
    publish_cube(job, imagery(np.roll(seasons, -1, 0)), months=3, start=date(2010, 6, 1))
    points = [plots(years[n], seed=n).assign(seen=day) for n, day in enumerate(["31/08/2011", "01/09/2011", "2012"])]
    geopandas.pd.concat(points).to_csv(tmp_path / "points.csv", sep=";", decimal=",", index=False)
    settings = {"step": "year", "year_starts": 9, "classes": NAMES, "forest": {"trees": 30}}
    with pytest.raises(InputError, match="row 602, seen: '2012' holds 4 of the map's periods"):
        classify(job, labels={"path": "points.csv", "date": "seen"})
    store = classify(job, labels={"path": "points.csv", "date": "seen"}, **settings).store
    assert np.isfinite(layer(job, "labels", "labels")).sum((1, 2)).tolist() == [300] * 3
    assert list(map(str, store.periods)) == ["2010-09", "2011-09", "2012-09"]
    assert (layer(job, "classes", "classes") == years).mean() > 0.98
    assert table(job, "class_statistics")["feature"][:4].tolist() == [f"sr_red {m}" for m in ("09", "12", "03", "06")]


def test_a_class_is_one_however_it_is_typed_and_a_row_without_a_place_is_reported(job, truth, tmp_path, caplog):
    points = plots(truth)
    typed = points.assign(**{"class": points["class"].where(points.index % 2 == 0, points["class"].str.upper() + ".")})
    typed.loc[4, "latitude"] = np.nan
    typed.to_csv(tmp_path / "points.csv", index=False)
    assert len(classify(job, labels="points.csv").store.variable("classes").classes) == 3
    assert np.isfinite(layer(job, "labels", "labels")).sum() == len(points) - 1
    assert "left out 1 rows that have no place, first row 6" in caplog.text


def test_none_can_be_a_class_and_a_code_can_have_a_decimal_comma(job, truth, tmp_path):
    plots(truth).replace({"Forest": "3,0", "Grass": "None", "Water": "n/a"}).to_csv(tmp_path / "points.csv", sep=";")
    assert classify(job, labels="points.csv").store.variable("classes").classes == {1: "None", 3: "3"}


def far_away(truth, folder):
    write_raster(
        folder / "far.tif", truth.astype("uint8"), replace(GRID, transform=GRID.transform @ Affine.translation(500, 0))
    )
    plots(truth).eval("longitude = longitude - 9").to_csv(folder / "far.csv")
    plots(truth).rename(columns={"longitude": "latitude", "latitude": "longitude"}).to_csv(folder / "swapped.csv")
    plots(truth).rename(columns={"longitude": "a"}).to_csv(folder / "unplaced.csv")
    plots(truth).assign(seen=1999).to_csv(folder / "plots.csv")
    rare = truth.astype("uint8")
    rare[:2, :2] = 9
    write_raster(folder / "rare.tif", rare)
    write_raster(folder / "image.tif", imagery(truth[None])["sr_red"][0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": "far.tif"}, r"nothing in .*far\.tif lies in the cube's area, which spans longitudes 146\."),
        ({"labels": "far.csv"}, r"nothing in .*far\.csv lies in the cube's area"),
        ({"labels": "rare.tif"}, "'9' is too rare to split. Its 4 labelled pixels lie in one block"),
        ({"labels": "types.tif", "plots": "swapped.csv"}, "classify.plots: latitude and longitude .* are swapped"),
        ({"labels": "unplaced.csv"}, "name the coordinate columns"),
        ({"labels": "absent.tif"}, r"there is no file .*absent\.tif"),
        ({"labels": "image.tif"}, "not a map of classes"),
        ({"labels": "types.tif", "classes": {1: "Forest", 2: "Grass"}}, "no class '7'.*`classify.ignore`"),
        ({"labels": "types.tif", "ignore": [1, 2]}, "two classes or more"),
        ({"labels": {"path": "types.tif", "period": 2011}}, "2011 is not mapped"),
        ({"labels": {"path": "plots.csv", "date": "seen"}}, "the dates run from 1999"),
        ({"labels": {"path": "plots.csv", "attribute": "clas"}}, "Did you mean 'class'"),
        ({"labels": {"path": "plots.csv", "where": {"row": "> 99"}}}, "fits `where`"),
        ({"labels": "types.tif", "features": ["sr_rde"]}, "Did you mean 'sr_red'"),
        ({"labels": "types.tif", "validation": {"test": [10, 10, 11, 11]}}, "validation.test"),
        ({"labels": "types.tif", "focal": 4}, "must be odd"),
        ({}, "give either `labels`"),
    ],
)
def test_bad_input_is_named_before_anything_is_fitted(job, truth, tmp_path, settings, message):
    far_away(truth, tmp_path)
    with pytest.raises(InputError, match=message):
        classify(job, **settings)
    assert not (tmp_path / "models").exists()
    assert job.find("classes") is None


def test_bad_files_and_periods_are_foreseen_from_the_layout_alone(job, truth, tmp_path):
    far_away(truth, tmp_path)
    prospect = Prospect(replace(job.open("cube"), location=job.output / "unbuilt", tokens={}), job.output)
    foresee(prospect, section(job, labels="types.tif", plots="plots.csv"))
    for settings, message in (
        ({"labels": "far.csv"}, "lies in the cube's area"),
        ({"labels": "absent.tif"}, "there is no file"),
        ({"labels": {"path": "types.tif", "period": 2011}}, "2011 is not mapped"),
        ({"labels": "types.tif", "plots": "swapped.csv"}, "are swapped"),
    ):
        with pytest.raises(InputError, match=message):
            foresee(prospect, section(job, **settings))


def test_swapped_coordinates_are_found_where_both_could_be_latitudes(job, tmp_path):
    grid = replace(GRID, crs="EPSG:32721", transform=Affine(30, 0, 600_000, 0, -30, 8_670_000))
    publish_cube(job, imagery(vegetation()[None]), grid=grid)
    plots(vegetation(), grid=grid).to_csv(tmp_path / "points.csv")
    with pytest.raises(InputError, match="swapped"):
        classify(job, labels={"path": "points.csv", "x": "latitude", "y": "longitude"})
