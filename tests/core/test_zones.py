"""Paddocks as people save them."""

import json
import zipfile

import fsspec
import geopandas
import pytest
import shapely

from covercube import InputError
from covercube.core.zones import Zones
from tests.stores import albers

GRID = albers((10, 10))
CRS = GRID.crs
NAMES = ["Côte d'Or", "<script>", "=1+1", "007"]
X, Y = 1_700_000, -2_600_000
BOW_TIE = shapely.Polygon([(X, Y), (X + 600, Y + 600), (X + 600, Y), (X, Y + 600)])
SHAPES = [
    BOW_TIE,
    shapely.box(X + 300, Y, X + 900, Y + 500) - shapely.box(X + 400, Y + 100, X + 500, Y + 200),
    shapely.MultiPolygon([shapely.box(X, Y, X + 200, Y + 100), shapely.box(X + 100, Y, X + 300, Y + 100)]),
    shapely.box(X, Y, X + 10, Y + 10),
]
AREAS = [180_000, 290_000, 30_000, 100]


def paddocks(crs=CRS, **columns):
    return geopandas.GeoDataFrame({"Name": NAMES, "Owner": list("aabb"), **columns}, geometry=SHAPES, crs=CRS).to_crs(
        crs
    )


def zipped(path, files, inside=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, inside + file.name)
            archive.writestr(f"__MACOSX/._{file.name}", "")
    return path


def google_earth(path):
    """Folders, heights, a gate, and a pin inside the first paddock's own placemark."""

    def polygon(part):
        rings = [("outer", part.exterior), *(("inner", ring) for ring in part.interiors)]
        text = "<{0}BoundaryIs><LinearRing><coordinates>\n{1}\n</coordinates></LinearRing></{0}BoundaryIs>"
        inner = (text.format(kind, " ".join(f"{x},{y},312" for x, y in ring.coords)) for kind, ring in rings)
        return f"<Polygon>{''.join(inner)}</Polygon>"

    pin = "<Point><coordinates>149,-23,0</coordinates></Point>"
    marks = [
        f"<Placemark><name><![CDATA[{name}]]></name><ExtendedData><Data name='Owner'><value>{owner}</value></Data>"
        f"</ExtendedData><MultiGeometry>{pin * (name == NAMES[0])}{''.join(map(polygon, shapely.get_parts(shape)))}"
        "</MultiGeometry></Placemark>"
        for name, owner, shape in paddocks(4326).to_numpy()
    ]
    folders = [marks[:2], [f"<Placemark><name>007</name>{pin}</Placemark>"], [], marks[2:]]
    body = "".join(f"<Folder><name>F{n}</name>{''.join(each)}</Folder>" for n, each in enumerate(folders))
    path.write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>', "utf-8")
    return path


def saved(folder, name, crs=CRS, **options):
    features = paddocks(crs)
    features.set_geometry(features.force_3d(312)).to_file(folder / name, **options)
    return folder / name


def shapefile(folder, **options):
    saved(folder, "Mes prés.shp", 28355, **options)
    return sorted(folder.iterdir())


def moved(files, folder):
    folder.mkdir()
    return next(path for path in [file.rename(folder / file.name) for file in files] if path.suffix == ".shp")


def in_a_bucket(folder):
    for file in shapefile(folder):
        fsspec.filesystem("memory").pipe(f"/{folder.name}/{file.name}", file.read_bytes())
    return f"memory://{folder.name}/Mes prés.shp"


WAYS = {
    "GeoPackage": lambda folder: saved(folder, "a.gpkg"),
    "GeoPackage in feet": lambda folder: saved(folder, "a.gpkg", "+proj=utm +zone=55 +south +datum=WGS84 +units=ft"),
    "GeoJSON": lambda folder: saved(folder, "a.geojson", 4326),
    "projected GeoJSON": lambda folder: saved(folder, "a.json", 3857, driver="GeoJSON"),
    "zipped folder": lambda folder: zipped(folder / "a.ZIP", shapefile(folder), "My farm/"),
    "Windows shapefile": lambda folder: zipped(folder / "a.zip", shapefile(folder, encoding="cp1252")),
    "shapefile in an odd folder": lambda folder: moved(shapefile(folder), folder / "Wow! Lot #3; é"),
    "remote shapefile": in_a_bucket,
    "KML": lambda folder: google_earth(folder / "a.kml"),
    "KMZ": lambda folder: zipped(folder / "a.kmz", [google_earth(folder / "doc.kml")]),
}


@pytest.mark.parametrize("way", WAYS)
def test_zones_are_the_same_however_they_were_saved(tmp_path, way):
    zones = Zones(path=WAYS[way](tmp_path), id="NAME", group="owner").on(GRID)
    assert (list(zones["zone"]), list(zones["group"])) == (NAMES, list("aabb"))
    assert list(zones.area) == pytest.approx(AREAS, rel=1e-4)
    assert zones.total_bounds == pytest.approx([X, Y, X + 900, Y + 600], abs=0.01)
    assert zones.is_valid.all()
    assert not zones.has_z.any()


def test_a_long_edge_follows_its_parallel(tmp_path):
    geopandas.GeoSeries([shapely.box(140, -30, 150, -20)], crs=4326).to_file(tmp_path / "a.geojson")
    (shape,) = Zones(path=tmp_path / "a.geojson").on(GRID).geometry
    middle = geopandas.GeoSeries([shapely.Point(145.01, -20)], crs=4326).to_crs(CRS)[0]
    assert shape.boundary.distance(middle) < 1


@pytest.mark.parametrize(
    ("names", "expected"),
    [(list("abcd"), list("abcd")), (list("abca"), list("1234")), ([7.0, 8, 9, 10], ["7", "8", "9", "10"])],
)
def test_without_an_id_zones_take_their_names_if_they_can(tmp_path, caplog, names, expected):
    paddocks(Name=names).to_file(tmp_path / "a.gpkg")
    assert list(Zones(path=tmp_path / "a.gpkg").on(GRID)["zone"]) == expected
    assert ("numbered instead" in caplog.text) == (names == list("abca"))


def test_a_missing_crs_is_named_and_can_be_given(tmp_path):
    path = saved(tmp_path, "a.shp")
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match=r"a\.shp has no CRS"):
        Zones(path=path).on(GRID)
    assert list(Zones(path=path, crs="3577").on(GRID).area) == pytest.approx(AREAS)
    (tmp_path / "b.geojson").write_text(json.dumps(paddocks().__geo_interface__))
    with pytest.raises(InputError, match="are not in degrees"):
        Zones(path=tmp_path / "b.geojson").on(GRID)


@pytest.mark.parametrize(
    ("names", "message"),
    [(["Île", "a", "I\u0302le ", "b"], "'Île' names more than one"), (["a", None, " ", "b"], "blank for 2")],
)
def test_a_repeated_or_blank_id_is_named(tmp_path, names, message):
    paddocks(Name=names).to_file(tmp_path / "a.gpkg")
    with pytest.raises(InputError, match=message):
        Zones(path=tmp_path / "a.gpkg", id="name").on(GRID)


def test_geojson_that_is_not_utf8_is_named(tmp_path):
    path = saved(tmp_path, "a.geojson", 4326)
    path.write_text(path.read_text("utf-8"), "cp1252")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        Zones(path=path).on(GRID)


def test_one_of_several_layers_must_be_chosen(tmp_path):
    paddocks().to_file(tmp_path / "a.gpkg", layer="fences")
    paddocks().set_geometry(paddocks().centroid).to_file(tmp_path / "a.gpkg", layer="bores")
    with pytest.raises(InputError, match="several layers: fences, bores"):
        Zones(path=tmp_path / "a.gpkg").on(GRID)
    with pytest.raises(InputError, match="only points or lines"):
        Zones(path=tmp_path / "a.gpkg", layer="bores").on(GRID)
    assert len(Zones(path=tmp_path / "a.gpkg", layer="Fences").on(GRID)) == 4


@pytest.mark.filterwarnings("ignore:Non closed ring")
def test_an_open_ring_is_closed_and_a_feature_without_a_shape_is_counted(tmp_path, caplog):
    shapes = [{"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 1], [0, 1]]]}, None]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert [shape.area for shape in Zones(path=tmp_path / "a.geojson").polygons.geometry] == [2]
    assert "left out 1 features" in caplog.text
