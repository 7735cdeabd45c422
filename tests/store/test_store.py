import errno
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import odc.geo.xr  # noqa: F401
import pytest
import rioxarray  # noqa: F401
import xarray as xr

from covercube import CovercubeError, InputError, ReadError
from covercube.core.grid import Window
from covercube.core.location import Location
from covercube.store import Layout, Piece, Variable
from covercube.store import draft as drafts
from tests.stores import albers, job_at, periods, publish

GRID = albers((20, 37), tile=16)


def field(steps, seed=0):
    values = np.random.default_rng(seed).random((8, *GRID.shape), np.float32)[:steps]
    values[:, :16, :16] = np.nan
    return values


def fail():
    raise ReadError("scene.tif is gone")


@pytest.fixture
def job(tmp_path, runner):
    with job_at(tmp_path, runner) as job:
        yield job


def opened(job, name="cube", **options):
    return xr.open_zarr(f"{job.output}/{name}.zarr", chunks=None, **options).load()


def test_plain_xarray_recovers_values_dates_and_placement(job):
    publish(job, {"cover": field(3), "sand": field(1)[0]}, grid=GRID)
    cube = opened(job)
    np.testing.assert_array_equal(cube.cover, field(3))
    assert set(cube.data_vars) == {"cover", "sand"}
    assert cube.sand.dims == ("y", "x")
    assert cube.time_bnds.values[-1].astype("M8[D]").astype(str).tolist() == ["2000-09-01", "2000-12-01"]
    assert cube.cover.rio.crs.to_epsg() == 3577
    assert cube.cover.rio.transform() == GRID.transform
    assert cube.cover.odc.geobox == GRID.geobox
    assert (cube.x[0], cube.y[0]) == (1_500_015, -2_300_025)


def test_unwritten_integer_chunks_read_as_missing_not_zero(job):
    classes = Variable.of_classes("types", {0: "bare ground", 1: "grass"})
    store = publish(job, {"types": field(2).round()}, grid=GRID, variables=[classes])
    assert not (store.location / "types/c/0/0/0").exists()
    np.testing.assert_array_equal(opened(job).types, field(2).round())
    assert opened(job).types.flag_meanings == "bare_ground grass"


def test_packed_values_decode_alike_here_and_in_xarray(job):
    packed = Variable("chance", "uint8", missing=255, scale=0.004)
    store = publish(job, {"chance": field(2)}, grid=GRID, variables=[packed])
    np.testing.assert_allclose(opened(job).chance, field(2), atol=0.00201)
    np.testing.assert_allclose(store.array("chance").read([0, 1]), opened(job).chance, rtol=1e-6)


def test_a_window_past_the_edge_is_padded_with_nan(job):
    store = publish(job, {"cover": field(2)}, grid=GRID)
    expected = np.pad(field(2)[1], 3, constant_values=np.nan)[13:, 17:]
    np.testing.assert_array_equal(store.array("cover").read(1, Window(10, 14, 13, 26)), expected)


def test_append_leaves_old_chunks_and_tokens_alone(job, tmp_path):
    first = publish(job, {"cover": field(2)}, grid=GRID)
    chunk = tmp_path / "cube.zarr/cover/c/1/1/1"
    written = chunk.stat().st_mtime_ns
    second = publish(job, {"cover": field(5), "rain": field(5, 1)}, grid=GRID)
    np.testing.assert_array_equal(opened(job).cover, field(5))
    assert chunk.stat().st_mtime_ns == written
    assert second.token(["cover"], [0, 1]) == first.token(["cover"])


def test_revision_changes_only_its_own_token(job):
    first = publish(job, {"cover": field(3)}, grid=GRID)
    revised = field(3)
    revised[1, 18, 30] = 7
    second = publish(job, {"cover": revised}, grid=GRID)
    np.testing.assert_array_equal(opened(job).cover, revised)
    assert [first.token(["cover"], [n]) == second.token(["cover"], [n]) for n in range(3)] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_failed_revision_or_replacement_changes_nothing(job, overwrite):
    store = publish(job, {"cover": field(2)}, grid=GRID)
    draft = replace(job, overwrite=overwrite).draft("cube", store.layout)
    good = partial(list, [("cover", 0, np.ones((16, 16), np.float32))])
    pieces = [
        Piece(["cover"], [0], GRID.tiles[1], "a", good),
        Piece(["cover"], [0], GRID.tiles[2], "a", fail),
    ]
    with pytest.raises(ReadError, match=r"scene\.tif"):
        draft.build(job.runner, lambda: pieces, "cube")
    np.testing.assert_array_equal(opened(job).cover, field(2))
    job.publish(job.draft("cube", store.layout))  # a run that does not take the revision up again
    np.testing.assert_array_equal(opened(job).cover, field(2))
    assert publish(job, {"cover": field(2)}, grid=GRID).tokens == store.tokens


def test_an_interrupted_revision_is_announced_and_then_finished(job, monkeypatch):
    publish(job, {"cover": field(3)}, grid=GRID)
    revised = np.concatenate([field(2), field(3, seed=5)[2:]])
    with monkeypatch.context() as patch:
        patch.setattr(drafts, "_finish_revision", lambda _: fail())
        with pytest.raises(ReadError):
            publish(job, {"cover": revised}, grid=GRID)
    assert opened(job).attrs["revising"] == ["2000-09"]
    with pytest.raises(CovercubeError, match="being revised"):
        job.open("cube")
    publish(job, {"cover": revised}, grid=GRID)
    np.testing.assert_array_equal(opened(job).cover, revised)
    assert "revising" not in opened(job).attrs


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"grid": albers(GRID.shape, 16, resolution=60)}, "the grid has changed"),
        ({"times": periods(4)[1:]}, "can only add later ones"),
        ({"variables": [Variable("cover", definition={"reduce": "max"})]}, "definition of 'cover'"),
        ({"arrays": {"rain": field(3)}}, "holds 'cover', which the recipe no longer makes"),
    ],
)
def test_a_conflicting_layout_needs_overwrite(job, change, cause):
    publish(job, {"cover": field(2, seed=3)}, grid=GRID)
    arguments = {"arrays": {"cover": field(3)}, "grid": GRID, **change}
    with pytest.raises(InputError, match=f"{cause}.*--overwrite"):
        publish(job, **arguments)
    np.testing.assert_array_equal(opened(job).cover, field(2, seed=3))
    publish(replace(job, overwrite=True), **arguments)
    (name,) = arguments["arrays"]
    np.testing.assert_array_equal(opened(job)[name], field(3))
    assert list(opened(job).data_vars) == [name]


def test_a_forecast_store_dates_each_lead_and_can_gain_leads_but_not_lose_them(job):
    layout = Layout(GRID, tuple(GRID.tiles), periods(1), (Variable("cover"),), leads=2)
    draft = job.draft("forecast", layout)
    parts = {tile: field(2)[tile.inside(GRID.window)] for tile in GRID.tiles}
    pieces = [Piece(["cover"], [0], t, "", partial(list, [("cover", 0, part)])) for t, part in parts.items()]
    draft.build(job.runner, lambda: pieces, "forecast")
    job.publish(draft)
    forecast = opened(job, "forecast")
    np.testing.assert_array_equal(forecast.cover[0], field(2))
    assert forecast.cover.valid_time.dt.strftime("%Y-%m").values.tolist() == [["2000-06", "2000-09"]]
    job.publish(job.draft("forecast", replace(layout, leads=3)))
    xr.testing.assert_equal(opened(job, "forecast").cover.dropna("lead", how="all"), forecast.cover)
    assert opened(job, "forecast").lead.values.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="the horizon has changed"):
        job.draft("forecast", layout)


def test_append_revise_and_replace_work_on_an_fsspec_url(runner, tmp_path):
    with job_at(f"memory://{tmp_path.name}", runner) as job:
        publish(job, {"cover": field(2)}, grid=GRID)
        publish(job, {"cover": field(3, seed=1)}, grid=GRID)
        np.testing.assert_array_equal(opened(job).cover, field(3, seed=1))
        store = publish(replace(job, overwrite=True), {"rain": field(2)}, grid=GRID)
        np.testing.assert_array_equal(opened(job).rain, field(2))
        assert not Location(f"{store.location}.next").files()


def test_format_2_stores_append_revise_and_pass_their_format_on(job):
    kinds = Variable.of_classes("kind", {0: "bare", 1: "grass"})
    for cover in (field(2), field(3, seed=1)):
        publish(job, {"cover": cover, "kind": cover.round()}, grid=GRID, variables=[kinds], zarr_format=2)
        cube = opened(job, zarr_format=2, consolidated=True)
        np.testing.assert_array_equal([cube.cover, cube.kind], [cover, cover.round()])
    assert (cube.cover.rio.transform(), cube.time.dt.month.values.tolist()) == (GRID.transform, [3, 6, 9])
    assert "revising" not in cube.attrs
    assert (publish(job, {"change": field(1)}, grid=GRID, store="change").location / ".zmetadata").exists()


def test_a_full_disk_leaves_the_published_store_whole(job, monkeypatch, tmp_path):
    publish(job, {"cover": field(2)}, grid=GRID)
    write = Path.write_bytes

    for room in range(0, 40, 3):
        left = iter(range(room))

        def cramped(path, data, left=left):
            write(path, data if (fits := next(left, None) is not None) else data[:5])
            if not fits:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, suppress(OSError):
            patch.setattr(Path, "write_bytes", cramped)
            publish(job, {"cover": field(4)}, grid=GRID)
        cover = opened(job).cover
        np.testing.assert_array_equal(cover, field(2 if len(cover) < 4 else 4))
        assert room or len(cover) == 2
    assert len(cover) == 4
    assert not list(tmp_path.rglob("*.partial"))


def test_a_newer_format_or_a_strangers_store_is_left_alone(job):
    root = publish(job, {"cover": field(1)}, grid=GRID).location / "zarr.json"
    document = json.loads(root.read())
    document["attributes"]["covercube_format"] = 99
    root.write(json.dumps(document).encode())
    with pytest.raises(InputError, match="Upgrade covercube"):
        job.open("cube")
    root.write(b'{"zarr_format": 3, "node_type": "group"}')
    with pytest.raises(InputError, match="not made by covercube"):
        publish(replace(job, overwrite=True), {"cover": field(1)}, grid=GRID)
