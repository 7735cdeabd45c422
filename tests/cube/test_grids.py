"""Pitfalls 8 to 14: where pixels are. Also areas, resampling, terrain and vector layers."""

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import shapely
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS, Transformer
from scipy import ndimage

import covercube
from covercube import InputError
from tests.rasters import ORIGIN, SEASON, UTM, catalog, cubed, flat, grids, item, netcdf, recipe, tif

DAY = "2020-04-01T00:10:00Z"
ALBERS = {"crs": "EPSG:3577", "resolution": 30}
SINUSOIDAL = CRS("+proj=sinu +R=6371007.181 +units=m").to_wkt()
BLOCKS = {"tiled": True, "blockxsize": 16, "blockysize": 16}


def noise(shape=(90, 110), seed=0):
    return np.random.default_rng(seed).integers(1, 60000, shape).astype("uint16")


def centres_in(cube, crs):
    return Transformer.from_crs(cube.rio.crs, crs, always_xy=True).transform(*np.meshgrid(cube.x, cube.y))


def vector(path, shapes, crs=UTM, **columns):
    geopandas.GeoDataFrame(columns, geometry=shapes, crs=crs).to_file(path)
    return str(path)


def pixels(left, top, right, bottom):
    return shapely.box(*ORIGIN @ (left, bottom), *ORIGIN @ (right, top))


@pytest.mark.parametrize("grid", [{}, {"crs": UTM, "resolution": 30}])
def test_pitfall_08_a_bright_pixel_keeps_its_position(tmp_path, grid):
    image = flat(1)
    image[2, 3] = 9
    cube = cubed(tmp_path, {"files": tif(tmp_path / "a.tif", image)}, grid=grid)
    assert cube.v.sel(x=563085 + 3.5 * 30, y=-2405985 - 2.5 * 30) == 9
    cube.v.rio.to_raster(tmp_path / "export.tif")
    with rasterio.open(tmp_path / "export.tif") as export:
        assert export.transform == ORIGIN
        assert_array_equal(export.read(1), image)


def test_reprojection_takes_the_cell_under_each_centre(tmp_path):
    image = noise()
    cube = cubed(tmp_path, {"files": tif(tmp_path / "a.tif", image, **BLOCKS)}, grid={**ALBERS, "tile": 32})
    cols, rows = ~ORIGIN @ centres_in(cube, UTM)
    expected = ndimage.map_coordinates(image.astype(float), np.floor([rows, cols]), order=0, cval=np.nan)
    sure = (abs(rows - rows.round()) > 2e-3) & (abs(cols - cols.round()) > 2e-3)
    assert_array_equal(cube.v.values[sure], expected[sure])
    assert np.isfinite(expected).mean() > 0.7


@pytest.mark.parametrize("spelling", ["proj:epsg", "proj:code", "proj:wkt2", "nothing"])
def test_pitfall_09_two_utm_zones_in_any_spelling_join(tmp_path, spelling):
    scenes = []
    for value, zone in ((1, "EPSG:32655"), (2, "EPSG:32656")):
        x, y = Transformer.from_crs(4326, zone, always_xy=True).transform(150 + (value - 1.5) / 50, -21)
        scene = item(
            tmp_path,
            zone[5:],
            DAY,
            {"value": flat(value, shape=(100, 100))},
            crs=zone,
            transform=Affine(30, 0, x - 1500, 0, -30, y + 1500),
        )
        del scene["properties"]["proj:epsg"]
        scene["properties"][spelling] = {"proj:epsg": int(zone[5:]), "proj:code": zone}.get(
            spelling, CRS(zone).to_wkt()
        )
        scenes.append(scene)
    cube = cubed(tmp_path, {"stac": catalog(tmp_path, scenes)}, area=[149.985, -21.005, 150.015, -20.995], grid=ALBERS)
    assert (cube.v[0, :, 0].mean(), cube.v[0, :, -1].mean()) == (1, 2)
    assert (cube.v_count == 1).all()


def test_pitfall_10_sinusoidal_tiles_leave_no_seam(tmp_path):
    size, seam = 231.656358263958, 14 * 1111950.519667
    scenes = [
        item(
            tmp_path,
            f"h{side}",
            DAY,
            {"value": flat(side + 1, shape=(60, 60))},
            crs=SINUSOIDAL,
            transform=Affine(size, 0, seam + (side - 1) * 60 * size, 0, -size, -2_330_000),
            **{"proj:code": "EPSG:None"},
        )
        for side in (0, 1)
    ]
    lon, lat = Transformer.from_crs(SINUSOIDAL, 4326, always_xy=True).transform(seam, -2_337_000)
    area = [lon - 0.02, lat - 0.02, lon + 0.02, lat + 0.02]
    cube = cubed(tmp_path, {"stac": catalog(tmp_path, scenes)}, area=area, grid={"crs": "EPSG:3577", "resolution": 250})
    assert set(np.unique(cube.v)) == {1, 2}


def test_pitfall_11_the_antimeridian_is_refused_and_a_stray_footprint_dropped(tmp_path):
    near = item(tmp_path, "near", DAY, {"value": flat(1)})
    stray = item(
        tmp_path, "fiji", DAY, {"value": flat(2)}, crs="EPSG:32660", transform=Affine(30, 0, 818000, 0, -30, -1.9e6)
    )
    stray["bbox"], stray["assets"]["value"]["href"] = [-179.9, -30, 179.9, -10], "must-not-be-read.tif"
    source = {"stac": catalog(tmp_path, [near, stray])}
    assert (cubed(tmp_path, source, area=near["bbox"], grid=ALBERS).v.mean() == 1).all()
    halves = vector(tmp_path / "fiji.gpkg", [shapely.box(179, -17, 180, -16), shapely.box(-180, -17, -179, -16)], 4326)
    for area in ([179, -17, -179, -16], [179, -17, 181, -16], halves):
        with pytest.raises(InputError, match="antimeridian"):
            cubed(tmp_path, source, area=area)


def test_pitfall_12_nearly_equal_lattices_share_the_cubes_coordinates(tmp_path):
    sources = {
        name: {
            "files": tif(
                tmp_path / f"{name}.tif", noise(), crs=4326, transform=Affine(0.1 + e, 0, 140 - e, 0, -0.1, -20 + e)
            )
        }
        for name, e in (("a", 0), ("b", 1e-13))
    }
    cube = cubed(tmp_path, None, {"a": "a", "b": "b"}, sources=sources)
    assert_array_equal([cube.a, cube.b], [noise(), noise()])


@pytest.mark.parametrize("resolution", [11, 30, 70])
def test_pitfall_13_results_do_not_depend_on_tiling(tmp_path, resolution):
    for day in (1, 9, 13):
        tif(
            tmp_path / f"2020040{day % 10}.tif",
            noise((50, 60), day),
            transform=ORIGIN @ Affine.translation(day, -day),
            **BLOCKS,
        )
    source = {"files": f"{tmp_path}/{{time:%Y%m%d}}.tif"}
    whole, tiled = (
        cubed(tmp_path, source, grid={**ALBERS, "resolution": resolution, "tile": tile}, time=SEASON)
        for tile in (1024, 23)
    )
    assert whole.equals(tiled)
    assert whole.v.notnull().mean() > 0.5


@pytest.mark.parametrize("resolution", [10, 100])
def test_pitfall_14_classes_are_never_interpolated(tmp_path, resolution):
    codes = np.random.default_rng(0).choice([1, 50, 200], (30, 30)).astype("float32")
    source = {"files": tif(tmp_path / "a.tif", codes), "bands": {"value": {"categorical": True}}}
    cube = cubed(tmp_path, source, grid={**ALBERS, "resolution": resolution})
    assert set(np.unique(cube.v.fillna(1))) == {1, 50, 200}
    with pytest.raises(InputError, match="cannot be averaged or interpolated"):
        cubed(tmp_path, source, {"v": {"from": "s", "resampling": "bilinear"}})


def test_coarsening_averages_and_refining_interpolates(tmp_path):
    image = noise((30, 45)).astype(float)
    source, area = {"files": tif(tmp_path / "a.tif", image)}, {"bounds": pixels(0, 0, 45, 30).bounds, "crs": UTM}
    coarse = cubed(tmp_path, source, area=area, grid={"resolution": 90})
    assert_allclose(coarse.v, image.reshape(10, 3, 15, 3).mean(axis=(1, 3)), rtol=1e-6)
    fine = cubed(tmp_path, source, area=area, grid={"resolution": 10})
    assert_allclose(fine.v, ndimage.zoom(image, 3, order=1, grid_mode=True, mode="nearest"), rtol=1e-5)


@pytest.mark.parametrize("layout", ["south up", "0 to 360", "zarr", "classic", "transposed"])
def test_a_grid_gives_the_same_values_however_it_was_saved(tmp_path, layout):
    lat, lon = np.arange(60, 39, -5.0), np.arange(-180, 180, 5.0)
    plain = grids(["2020-03-01", "2020-04-01", "2020-05-01"], lat=lat, lon=lon, t=noise((3, 5, 72)))
    other = {
        "south up": plain.sortby("lat"),
        "0 to 360": plain.assign_coords(lon=lon % 360).sortby("lon"),
        "transposed": plain.transpose("lon", "time", "lat"),
    }.get(layout, plain)
    path = str(tmp_path / ("é b.zarr" if layout == "zarr" else "é b.nc"))
    other.to_zarr(path, consolidated=False) if layout == "zarr" else other.to_netcdf(
        path, engine="scipy" if layout == "classic" else "h5netcdf"
    )
    cube = cubed(tmp_path, {"grids": path}, area=[-12, 44, 12, 56], grid={"resolution": 1})
    assert_allclose(cube.v[0], plain.t.median("time").interp(lat=cube.y, lon=cube.x), rtol=1e-5)


@pytest.mark.parametrize("layout", ["south up", "no tag", "internal mask", "float minimum", "two bands"])
def test_a_raster_gives_the_same_values_however_it_was_saved(tmp_path, layout):
    image, band, path = noise().astype("float32"), {}, tmp_path / "données [1]/a b.tif"
    gap = image < 9000
    if layout == "south up":
        tif(path, np.where(gap, np.nan, image)[::-1], transform=ORIGIN @ Affine(1, 0, 0, 0, -1, 90))
    elif layout == "internal mask":
        with rasterio.open(tif(path, image), "r+") as file:
            file.write_mask(~gap)
    else:
        stored = np.where(gap, np.finfo("float32").min if layout == "float minimum" else -9999, image)
        tif(path, [image, stored] if layout == "two bands" else stored)
        band = {"index": 1 + (layout == "two bands")}
    cube = cubed(tmp_path, {"files": str(path), "bands": {"value": band}}, grid={"tile": 64})
    assert_array_equal(cube.v, np.where(gap, np.nan, image))
    assert cube.rio.transform() == ORIGIN


@pytest.mark.parametrize(("dtype", "mark"), [("int16", -9999), ("int16", -32768), ("uint16", 65535)])
def test_a_usual_mark_is_a_gap_only_if_nothing_is_declared(tmp_path, dtype, mark):
    def first(band=None, **options):
        source = {"files": tif(tmp_path / "a.tif", [[mark, 5]], dtype=dtype, **options), "bands": {"value": band or {}}}
        return cubed(tmp_path, source).v.values[0, 0]

    assert_array_equal(
        [first(), first(nodata=0), first({"nodata": 0}), first(scales=[2])], [np.nan, mark, mark, 2 * mark]
    )


@pytest.mark.parametrize("lon", [np.arange(-180, 180, 5.0), np.arange(-177.5, 180, 5), np.arange(-60, -40, 5.0)])
def test_without_an_area_a_0_to_360_grid_gives_the_same_cube(tmp_path, lon):
    plain = grids(["2020-03-01", "2020-04-01", "2020-05-01"], lat=(5, 0), lon=lon, t=noise((3, 2, len(lon))))
    cube = cubed(tmp_path, {"grids": netcdf(tmp_path / "a.nc", plain.assign_coords(lon=lon % 360).sortby("lon"))})
    assert_allclose(cube.x, lon)
    assert_array_equal(cube.v[0], plain.t.median("time"))


def test_a_polygon_clips_the_cube_and_tiles_outside_it_get_no_task(tmp_path):
    area = vector(tmp_path / "paddocks.geojson", [pixels(0, 0, 20, 10), pixels(50.7, 50.7, 63.2, 64)])
    outcome = covercube.cube(
        recipe(tmp_path, {"files": tif(tmp_path / "a.tif", noise())}, area=area, grid={"tile": 16})
    )
    inside = np.zeros((64, 64), bool)
    inside[:10, :20] = inside[50:, 50:] = True
    assert_array_equal(outcome.store.dataset().v, np.where(inside, noise()[:64, :64], np.nan))
    assert outcome.computed == 3


def test_a_buffer_reaches_its_distance_round_a_point(tmp_path):
    area = {"path": vector(tmp_path / "bore.gpkg", [pixels(50, 40, 51, 41).centroid]), "buffer_km": 0.6}
    cube = cubed(tmp_path, {"files": tif(tmp_path / "a.tif", noise())}, area=area)
    distance = np.hypot(cube.x - (ORIGIN @ (50.5, 40.5))[0], cube.y - (ORIGIN @ (50.5, 40.5))[1]).T
    assert cube.v.notnull().values[distance <= 600].all()
    assert cube.v.isnull().values[distance > 630].all()


def test_slope_and_wetness_of_a_plane_and_their_seams(tmp_path):
    layers = {"slope": {"from": "s", "terrain": "slope"}, "twi": {"from": "s", "terrain": "wetness"}}
    rows = np.indices((60, 150), dtype=float)[0]
    plane = cubed(tmp_path, {"files": tif(tmp_path / "plane.tif", 900 - 3 * rows)}, layers)
    assert_allclose(plane.slope[1:-1, 1:-1], np.degrees(np.arctan(0.1)), rtol=1e-4)
    assert_allclose(plane.twi[1:-1, 75], np.log(30 * np.arange(2, 60) / 0.1), rtol=1e-4)
    hills = {"files": tif(tmp_path / "hills.tif", ndimage.gaussian_filter(noise((60, 150)) / 20, 4) + rows)}
    whole, tiled = (cubed(tmp_path, hills, layers, grid={"tile": tile}) for tile in (1024, 64))
    assert whole.equals(tiled)


def test_vector_attributes_become_layers(tmp_path):
    path = vector(
        tmp_path / "types.gpkg", [pixels(0, 0, 2, 4), pixels(2, 0, 5, 4)], Soil=["red earth", "clay"], depth=[0.5, 2]
    )
    layers = {
        "v": "s",
        "soil": {"vector": path, "attribute": "soil"},
        "depth": {"vector": path, "attribute": "depth", "background": 0},
    }
    cube = cubed(tmp_path, {"files": tif(tmp_path / "a.tif", flat(1))}, layers)
    assert_array_equal([cube.soil[0], cube.depth[0]], [[2, 2, 1, 1, 1, np.nan], [0.5, 0.5, 2, 2, 2, 0]])
    assert cube.soil.class_names == ["clay", "red earth"]


def test_an_unevenly_spaced_grid_is_refused(tmp_path):
    path = netcdf(tmp_path / "g.nc", grids(["2020-03-01"], lat=(0, 1, 2, 2.4), t=1))
    with pytest.raises(InputError, match="unevenly spaced 'lat'"):
        cubed(tmp_path, {"grids": path})
