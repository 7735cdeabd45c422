"""Reruns, appends, late scenes and kills, with pitfalls 25 to 30."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import covercube
from covercube import InputError, ReadError
from covercube.cube import composite
from covercube.runner import Runner
from covercube.sources import rasters
from covercube.store import Array
from tests.rasters import ORIGIN, cubed, flat, grids, months, netcdf, recipe, tif

LAYERS = {"v": "s", "double": {"expr": "2 * v"}}


class Archive:
    """A folder of one scene a month, on four tiles."""

    def __init__(self, folder):
        self.folder = folder
        source = {"files": f"{folder}/in/{{time:%Y-%m-%d}}*.tif", "every": "month"}
        self.recipe = recipe(folder, source, LAYERS, grid={"tile": 16})

    def add(self, start, end):
        for month in pd.date_range(start, end, freq="MS"):
            values = np.random.default_rng(month.toordinal()).integers(1, 999, (32, 32), "int16")
            tif(self.folder / f"in/{month.date()}.tif", values)

    def run(self, **changes):
        return covercube.cube(self.recipe | changes)

    def read(self):
        return xr.open_zarr(self.folder / "out/cube.zarr", chunks=None).load()

    def fresh(self):
        return (
            covercube.cube(self.recipe | {"output": str(self.folder / "fresh")}, overwrite=True).store.dataset().load()
        )

    def files(self):
        """When each file that a reader can reach was written."""
        store = self.folder / "out/cube.zarr"
        names = (str(path.relative_to(store)) for path in store.rglob("*") if path.is_file())
        return {name: (store / name).stat().st_mtime_ns for name in names if not name.startswith(".")}

    def rewritten(self, before):
        return {name for name, written in self.files().items() if before.get(name) != written}


@pytest.fixture
def archive(tmp_path):
    archive = Archive(tmp_path)
    archive.add("2020-03", "2020-08")
    archive.run()
    return archive


def test_a_rerun_opens_no_file_and_writes_none(archive, monkeypatch):
    before = archive.files()
    monkeypatch.setattr(rasters.rasterio, "open", lambda *_, **__: pytest.fail("a raster was opened"))
    assert archive.run().computed == 0
    assert covercube.plan(archive.recipe).computed == 0
    assert archive.files() == before


def test_two_seasons_later_only_they_are_computed(archive):
    archive.add("2020-09", "2021-03")
    before, planned = archive.files(), covercube.plan(archive.recipe)
    assert planned.summary.endswith("add 2020-09 to 2020-12")
    assert archive.run().computed == planned.computed == 2 * 4 * len(LAYERS)
    assert {name.split("/")[2] for name in archive.rewritten(before) if name.startswith("v/c/")} == {"2", "3"}
    assert archive.read().equals(archive.fresh())


def test_a_late_scene_redoes_only_its_own_tile_and_period(archive):
    before = archive.files()
    tif(archive.folder / "in/2020-07-01_late.tif", flat(5000, "int16"), transform=ORIGIN @ Affine.translation(16, 0))
    assert "revise 2020-06" in covercube.plan(archive.recipe).summary
    assert archive.run().computed == len(LAYERS)
    assert {name for name in archive.rewritten(before) if name.count("/") == 4} == {
        f"{v}/c/1/0/1" for v in ("v", "v_count", "double")
    }
    assert archive.read().equals(archive.fresh())


def test_a_layer_can_be_added_without_touching_the_others(archive):
    before = archive.files()
    assert archive.run(layers={**LAYERS, "top": {"from": "s", "reduce": "max"}}).computed == 8
    assert not any(name.startswith("v/c/") for name in archive.rewritten(before))
    assert (archive.read().top >= archive.read().v).all()


def test_moving_the_project_redoes_nothing(archive, tmp_path_factory):
    moved = tmp_path_factory.mktemp("elsewhere") / "project"
    archive.folder.rename(moved)
    assert Archive(moved).run().computed == 0


def test_deleting_old_inputs_loses_nothing(archive):
    before = archive.read()
    archive.add("2020-09", "2020-11")
    for month in (3, 4, 5, 6):
        (archive.folder / f"in/2020-0{month}-01.tif").unlink()
    for _ in range(2):
        archive.run()
        assert archive.read().isel(time=[0, 1]).equals(before)
    assert months(archive.read()) == ["2020-03", "2020-06", "2020-09"]


@pytest.mark.parametrize("name", ["2020-07-01_late", "2020-10-01"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_an_unreadable_raster_leaves_the_cube_as_it_was(archive, name, overwrite):
    archive.add("2020-09", "2020-11")
    before, cube = archive.files(), archive.read()
    path = Path(tif(archive.folder / f"in/{name}.tif", flat(1, shape=(32, 32))))
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ReadError, match=f"{name}.tif.*Replace or remove"):
        covercube.cube(archive.recipe, overwrite=overwrite)
    assert archive.read().identical(cube)
    assert before.items() <= archive.files().items()


def test_a_file_that_grows_redoes_only_the_periods_that_changed(tmp_path):
    def run(end, march):
        days = pd.date_range("2020-03-01", end)
        netcdf(tmp_path / "new.nc", grids(days, rain=np.where(days.month == 3, march, 1)))
        os.replace(tmp_path / "new.nc", tmp_path / "rain.nc")
        return covercube.cube(
            recipe(tmp_path, {"grids": str(tmp_path / "rain.nc")}, {"v": {"from": "s", "reduce": "sum"}})
        )

    assert [run("2020-08-31", 1).computed, run("2020-12-20", 1).computed] == [2, 1]
    revised = run("2020-12-21", 2)
    assert revised.computed == 1
    assert_allclose(revised.store.dataset().v[:, 0, 0], [123, 92, 91])


KILLER = """
import json, os, signal, sys
import covercube
from covercube.store import ledger

ledger._FLUSH_EVERY = 0
for line in sys.stdin:
    # Each run is a fork, which skips the imports. It dies at its nth change to the disk.
    left, recipe = json.loads(line)
    if not (child := os.fork()):
        def counted(change):
            def call(*arguments, **options):
                global left
                if (left := left - 1) < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                return change(*arguments, **options)
            return call
        os.replace, os.unlink = counted(os.replace), counted(os.unlink)
        covercube.cube(recipe)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def killed_after():
    imports = "import distributed, covercube.cube.stage, covercube.store.metadata, covercube.recipe\n"
    with subprocess.Popen([sys.executable, "-c", imports + KILLER], stdin=-1, stdout=-1, text=True) as killer:

        def run(changes, recipe):
            print(json.dumps([changes, recipe]), file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return status != 0

        yield run


@pytest.mark.parametrize("kind", ["first run", "append", "revision"])
def test_a_run_killed_again_and_again_shows_nothing_half_done_and_ends_the_same(tmp_path, killed_after, kind):
    archive = Archive(tmp_path)
    archive.add("2020-03", "2020-08")
    old = None if kind == "first run" else archive.run() and archive.read()
    archive.add("2020-09", "2020-11")
    if kind == "revision":
        tif(tmp_path / "in/2020-07-01_late.tif", flat(5000, "int16", (32, 32)))
    new, kills = archive.fresh(), 0
    while killed_after(3 + 3 * kills, archive.recipe):
        kills += 1
        if old is None and not (tmp_path / "out/cube.zarr/zarr.json").exists():
            with pytest.raises(FileNotFoundError):
                archive.read()
        elif "revising" in (seen := archive.read()).attrs:
            assert seen.attrs["revising"] == ["2020-06"]
            assert seen.drop_sel(time="2020-06-01").equals(new.drop_sel(time="2020-06-01"))
        else:
            assert seen.equals(new) or seen.equals(old)
    assert kills > 3
    assert not list(tmp_path.rglob("*.partial"))
    assert archive.read().equals(new)
    assert archive.read().covercube_manifest == new.covercube_manifest


def test_pitfall_25_tasks_and_their_memory_do_not_grow_with_the_job(tmp_path, monkeypatch):
    archive, held, waiting = Archive(tmp_path), [], []
    archive.add("2001-01", "2010-12")
    read, stream = composite.read_scenes, Runner._stream
    monkeypatch.setattr(composite, "MEMORY", 20_000)
    monkeypatch.setattr(composite, "_SMALLEST", 1)
    monkeypatch.setattr(
        composite, "read_scenes", lambda scenes, *rest: held.append(len(scenes) * rest[-2].size) or read(scenes, *rest)
    )
    monkeypatch.setattr(
        Runner,
        "_stream",
        lambda self, *rest: (waiting.append(len(self._client.futures)) or each for each in stream(self, *rest)),
    )
    archive.run(time={"start": 2001, "step": "decade"}, layers={"v": {"from": "s", "reduce": "mean"}})
    archive.run(time={"step": "year"}, output=str(tmp_path / "years"))
    assert max(held) * 3 <= 20_000
    assert len(waiting) == 84
    assert max(waiting) <= 4 * Runner().threads


def test_pitfall_26_every_chunk_has_exactly_one_writer(tmp_path, monkeypatch):
    source, written, put = {"files": tif(tmp_path / "a.tif", flat(1, "uint8", (600, 1100)))}, [], Array._file
    monkeypatch.setattr(
        Array, "_file", lambda self, key, *rest, **more: written.append(key) or put(self, key, *rest, **more)
    )
    assert (cubed(tmp_path, source).v == 1).all()
    assert sorted(written) == [f"v/c/{row}/{col}" for row in range(2) for col in range(3)]
    with pytest.raises(InputError, match="multiple of 512"):
        cubed(tmp_path, source, grid={"tile": 700})


def test_pitfall_27_chunks_that_were_never_written_read_as_missing(tmp_path):
    codes = flat(0, "uint8", (16, 32))
    codes[:, 16:] = 255
    source = {"files": tif(tmp_path / "a.tif", codes, nodata=255)}
    cube = cubed(tmp_path, source, {"v": "s", "kind": {"from": "s", "classes": {0: "bare"}}}, grid={"tile": 16})
    assert not (tmp_path / "out/cube.zarr/kind/c/0/1").exists()
    assert_array_equal([cube.v[0, 15:17], cube.kind[0, 15:17]], [[0, np.nan]] * 2)


@pytest.mark.parametrize("layers", [{"v": "s"}, {**LAYERS, "v": {"from": "s", "reduce": "max"}}])
def test_pitfall_28_an_append_with_other_variables_is_refused_and_harms_nothing(archive, layers):
    archive.add("2020-09", "2020-11")
    before = archive.files()
    with pytest.raises(InputError, match="--overwrite"):
        archive.run(layers=layers)
    assert archive.files() == before
    archive.run()
    assert months(archive.read()) == ["2020-03", "2020-06", "2020-09"]


def test_pitfall_29_each_file_is_unpacked_with_its_own_packing(tmp_path):
    for year, rain, scale, fill in ((2019, 1.25, 0.01, -32768), (2020, 4000, 0.5, -32767)):
        dataset = grids(pd.date_range(f"{year}-01", periods=12, freq="MS"), rain=rain)
        dataset.rain[:, 0, 0] = np.nan
        netcdf(
            tmp_path / f"{year}.nc",
            dataset,
            rain={"dtype": "int16", "scale_factor": scale, "add_offset": 100, "_FillValue": fill},
        )
    cube = cubed(tmp_path, {"grids": f"{tmp_path}/*.nc"}, {"v": {"from": "s", "reduce": "sum"}})
    assert_allclose(cube.v.sel(time="2019-12-01")[0], [np.nan, 8001.25], rtol=1e-6)


def test_pitfall_30_a_fresh_process_recovers_the_crs_and_transform(archive):
    script = (
        "import sys, rioxarray, xarray; v = xarray.open_zarr(sys.argv[1], decode_coords='all').v;"
        "print(v.rio.crs.to_epsg(), v.rio.transform()[:6], v.rio.nodata)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, archive.folder / "out/cube.zarr"], text=True)
    assert printed.strip() == f"32655 {ORIGIN[:6]} nan"
