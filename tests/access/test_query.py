import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import covercube
from covercube import InputError
from covercube.access import stores
from tests.outputs import GRID, TIMES, degrees, fences, in_pixels
from tests.rasters import tif

PLOTS = {"Bore 1": (0.02, 0.02), "NA": (31.98, 32.02), "Île": (55.98, 39.98), "cloudy": (5.5, 4.5)}
COLS, ROWS = np.array(list(PLOTS.values())).astype(int).T


def test_a_point_has_the_history_of_its_pixel(output):
    table = covercube.query(output.path, degrees(41.5, 7.5))
    assert list(table) == ["point", "x", "y", "time", "cover", "land_type", "land_type_name"]
    assert list(table["time"].dt.date) == [period.start for period in TIMES]
    np.testing.assert_equal(table["cover"].to_numpy(), output.cover[:, 7, 41])
    assert set(table["land_type"]) == {output.types[7, 41]}


@pytest.mark.parametrize(
    "at", ["{},{}", " {} {} ", "({}, {})", lambda x, y: [x, y], lambda x, y: np.array([x, y]), shapely.Point]
)
def test_a_point_can_be_given_in_several_ways(output, at):
    x, y = in_pixels(shapely.Point(40.5, 7.5)).coords[0]
    table = covercube.query(output.path, at(x, y) if callable(at) else at.format(x, y), crs=32655, layers="cover")
    np.testing.assert_equal(table["cover"].to_numpy(), output.cover[:, 7, 40])


def saved_plots(kind, path):
    features = fences({name: shapely.Point(*at) for name, at in PLOTS.items()}).to_crs(4326)
    table = pd.DataFrame({"Plot": list(PLOTS), "Latitude": features.geometry.y, "Longitude": features.geometry.x})
    if kind == "csv":
        text = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
        text = text.replace("\r\n", "\r\n;-;-\r\n", 1)
        path.write_bytes(f"Survey of 2024\r\n\r\n{text}".encode("cp1252"))
    elif kind == "xlsx":
        table.to_excel(path, index=False)
    elif kind in ("kml", "gpkg"):
        features.set_geometry(features.force_3d(300)).to_crs(4326 if kind == "kml" else 3577).to_file(path)
    return {"frame": table, "features": features}.get(kind, path)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "kml", "gpkg", "frame", "features"])
def test_plots_give_the_same_values_however_they_are_saved(output, tmp_path, kind):
    table = covercube.query(output.path, saved_plots(kind, tmp_path / f"plots.{kind}"), layers="cover,cover_count")
    assert list(table["point"].unique()) == list(PLOTS)
    np.testing.assert_equal(table["cover"].to_numpy(), output.cover[:, ROWS, COLS].T.ravel())
    assert list(table["cover_count"]) == list(3 * table["cover"].notna())


def test_points_outside_the_data_keep_their_rows_and_are_named(output, caplog):
    plots = fences({"far": shapely.Point(56.1, 3), "near": shapely.Point(55.9, 3.5)})
    table = covercube.query(output.path, plots, start="2024-10-15", layers="cover")
    np.testing.assert_equal(table["cover"].to_numpy(), [np.nan, output.cover[-1, 3, 55]])
    assert "'far'" in caplog.text


def test_a_forecast_has_a_row_for_each_lead(output):
    table = covercube.query(output.path, degrees(9.5, 20.5), store="forecast")
    assert table[["issued", "lead", "time"]].astype(str).to_numpy().tolist() == [
        ["2024-09-01", "1", "2024-12-01"],
        ["2024-09-01", "2", "2025-03-01"],
    ]
    np.testing.assert_allclose(table["cover_below_50"], output.chance[0, :, 20, 9], 1e-6)


def test_stored_days_come_back_as_dates(output):
    rows, cols = np.array([np.argwhere(output.days == day)[0] for day in (92, 366, 65535)]).T
    plots = fences({str(n): shapely.Point(cols[n] + 0.5, rows[n] + 0.5) for n in range(3)})
    table = covercube.query(output.path / "change.zarr", plots)
    assert list(table["first_change"].astype(str)) == ["2023-09-01", "2024-06-01", "NaT"]
    assert list(table["direction_name"].fillna("")) == ["down", "up", ""]


def test_a_western_longitude_finds_a_grid_that_counts_to_360(tmp_path):
    from affine import Affine

    files = tif(tmp_path / "a.tif", [[1.0, 2.0]], crs="EPSG:4326", transform=Affine(1, 0, 250, 0, -1, 40))
    recipe = {"output": tmp_path / "out", "sources": {"a": {"files": files}}, "layers": {"a": "a.value"}}
    covercube.cube(recipe)
    assert list(covercube.query(recipe, (-108.5, 39.5))["a"]) == [2]


def test_a_polygon_has_its_figures_and_its_classes(output):
    table = covercube.query(
        output.path, fences({"A": shapely.box(10, 10, 40, 20)}), start=2024, end="2024-02", thresholds=60
    )
    cover, types = output.cover[2, 10:20, 10:40], output.types[10:20, 10:40]
    (figures,) = table[table["layer"] == "cover"].to_dict("records")
    expected = {"mean": cover.mean(), "p50": np.median(cover), "share_below_60": (cover < 60).mean()}
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    classes = table[table["layer"] == "land_type"].set_index("class")["share"]
    assert dict(classes) == pytest.approx(
        {code: (types == code).sum() / (types < 255).sum() for code in (1, 2, 7)}, 1e-4
    )


def test_names_stay_text_in_a_csv_and_as_typed_in_parquet(output, tmp_path):
    plots = fences(dict.fromkeys(["=1+1", "<script>", 'Île "a", b', "-2", "007"], shapely.Point(1, 1)))
    for name in ("a.csv", "a.parquet"):
        covercube.query(output.path, plots, layers="land_type", start="2024-09", to=tmp_path / name)
    assert list(pd.read_csv(tmp_path / "a.csv")["point"]) == ["'=1+1", "<script>", 'Île "a", b', "'-2", "007"]
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert list(pd.read_parquet(tmp_path / "a.parquet")["point"]) == list(plots["name"])


def test_a_file_is_replaced_only_when_that_is_asked_for(output, tmp_path):
    plots = saved_plots("csv", tmp_path / "plots.csv")
    before = plots.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        covercube.query(output.path, plots, to=plots)
    assert plots.read_bytes() == before
    covercube.query(output.path, plots, to=plots, overwrite=True)
    assert "cover" in pd.read_csv(plots)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"at": degrees(1, 1)[::-1]}, "Longitude comes first"),
        ({"at": (735100, -2556000)}, r"spans longitudes 149\.29.*set `crs`"),
        ({"at": "149,3 -23,1"}, "a point is two numbers"),
        ({"at": "plots.gpkg"}, "plots.gpkg does not exist"),
        ({"at": 7}, "give .longitude, latitude."),
        ({"at": shapely.LineString([degrees(1, 1), degrees(5, 5)])}, "holds lines"),
        ({"at": shapely.box(0, 0, 1, 1)}, "None of the zones overlaps|cannot show"),
        ({"at": geopandas.GeoSeries([shapely.Point(1, 1)])}, "has no CRS"),
        ({"at": pd.DataFrame({"n": ["a", "a"], "x": 149.3, "y": -23.1}), "id": "n"}, "'a' names more than one"),
        ({"at": pd.DataFrame({"e": [149.3], "n": -23.1})}, "name the coordinate columns"),
        ({"layers": "covr"}, "Did you mean 'cover'"),
        ({"layer": "cover"}, "Did you mean 'layers'"),
        ({"store": "forcast"}, "Did you mean 'forecast'"),
        ({"start": "3/4/2024"}, "start: '3/4/2024' is not a date"),
        ({"end": 1999}, "They run from 2023-06 to 2024-09"),
        ({"crs": "EPSG:99"}, "not a known CRS"),
        ({"thresholds": 50}, "need polygons"),
        ({"to": "history.xlsx"}, "must end in .csv or .parquet"),
        ({"place": "nowhere"}, "Nothing is published"),
    ],
)
def test_a_bad_query_names_its_cause(output, changes, message):
    with pytest.raises(InputError, match=message):
        covercube.query(**{"place": output.path, "at": degrees(1, 1), **changes})


@pytest.mark.parametrize("at", [degrees(1, 1), GRID.geobox.geographic_extent.geom])
def test_a_table_past_the_limit_is_refused(output, monkeypatch, at):
    monkeypatch.setattr(stores, "MOST_ROWS", 5)
    with pytest.raises(InputError, match="6 rows, past the limit of 5"):
        covercube.query(output.path, at, layers="cover")
