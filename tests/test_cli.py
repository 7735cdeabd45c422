"""The command as a user meets it: one message, the right exit status, and the output left alone."""

import logging
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import geopandas
import pytest
import shapely

import covercube
from covercube import cli
from covercube.job import Outcome
from covercube.printing import show
from covercube.recipe import load
from tests.rasters import ORIGIN, UTM, flat, tif

RECIPE = """\
output: out
time: {start: 2020-03, end: 2020-05}
sources:
  modis:
    files: "data/{time:%Y%m%d}.tif"
    bands:
      ndvi: {scale: 0.0001}
layers:
  ndvi: {from: modis.ndvi, reduce: median}
"""


@pytest.fixture
def path(tmp_path):
    tif(tmp_path / "data/20200401.tif", flat(5000))
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return tmp_path / "recipe.yaml"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["covercube", *map(str, arguments)])
        monkeypatch.setattr(logging.root, "handlers", [])
        monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run


def paddocks(recipe, names):
    shapes = [shapely.box(*ORIGIN @ (left, 0), *ORIGIN @ (left + 3, 4)) for left in (0, 3)]
    geopandas.GeoDataFrame({"name": names}, geometry=shapes, crs=UTM).to_file(recipe.parent / "paddocks.gpkg")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("layers.ndvi.reduse=mean", "recipe.yaml, layers.ndvi: unknown key 'reduse'. Did you mean 'reduce'?"),
        ("layers.ndvi.from=modis.nvdi", "source 'modis' has no band 'nvdi'. Did you mean 'ndvi'?"),
        ("layers.ndvi.reduce=average", "'average' is not a reducer. Use median"),
        ("layers.twice.expr=2*ndv", "the cube has no variable 'ndv'. Did you mean 'ndvi'?"),
        ("layers.loop.expr=loop+1", "Break the circle"),
        ("sources.modis.files=date/*.tif", "no file matches"),
        ("sources.modis.use=pc-landsta", "Did you mean 'pc-landsat'?"),
        ("sources.modis.bands.ndvi.scale=big", "sources.modis.bands.ndvi.scale: should be a valid number"),
        ("area=[146.0, -20.1, 146.1, -20.0]", "[146.0, -20.1, 146.1, -20.0] is outside the data of 'modis'"),
        ("area=[-21.8, 147.6, -21.7, 147.7]", "in degrees. Put each longitude before its latitude"),
        ("area=[563085, -2406105, 563265, -2405985]", "in degrees. For other units, add `crs`"),
        ("area=paddocks.gpkg", "paddocks.gpkg does not exist"),
        ("time={start: 2021-03, end: 2021-05}", "has no scene for this area and these dates"),
        ("time.start=03/04/2020", "'03/04/2020' is not a date"),
        ("time.end=2020-04", "no whole season lies between"),
        ("time={start: 1500, step: month}", "more than the 4096"),
        ("grid.resolution=0.00001", "past the limit"),
        ("report.layers=[" + "ndvi," * 21 + "]", "report.layers: has 21 entries, and the limit is 20"),
        ("grid.crs=EPSG:99", "'EPSG:99' is not a known CRS"),
        ("nonsense", "write it as key.path=value"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_the_output(path, run, change, message):
    covercube.cube(path)
    before = contents(path.parent / "out")
    status, printed, errors = run("cube", path, "--set", change, "--overwrite")
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert contents(path.parent / "out") == before


def test_an_unreadable_raster_fails_the_run(path, run):
    (path.parent / "data/20200417.tif").write_text("<html>")
    status, _, errors = run("cube", path)
    assert (status, errors.count("\n")) == (1, 1)
    assert "20200417.tif" in errors
    assert not (path.parent / "out").exists()


def test_plan_cube_and_info_describe_the_same_cube(path, run):
    assert "1 task would add 2020-03" in run("plan", path)[1]
    assert not (path.parent / "out").exists()
    assert "6 x 4 pixels, 1 season" in run("cube", path)[1]
    for place in (path, path.parent / "out", path.parent / "out/cube.zarr"):
        assert "pixels of 30 metre in EPSG:32655" in run("info", place)[1]


def test_plan_names_a_new_layer_and_says_when_there_is_nothing_to_do(path, run):
    covercube.cube(path)
    assert covercube.plan(path).summary.endswith("; up to date")
    assert covercube.plan(path, set="layers.twice.expr=2*ndvi").summary.endswith("; 1 task would add twice")


def test_info_names_the_projection_of_a_crs_without_a_name(path, run):
    tif(path.parent / "data/20200401.tif", flat(5000), crs="+proj=sinu +R=6371007.181")
    covercube.cube(path)
    assert "in a Sinusoidal projection" in run("info", path)[1]


@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    "change",
    [
        "forecast.target=nvdi",
        "benchmark={predictors: [ndvi_count, {layer: nvdi}], target: ndvi}",
        "classify={features: nvdi, labels: types.tif}",
        "report.main=nvdi",
    ],
)
def test_a_misspelt_layer_is_refused_before_the_cube_is_built(path, run, command, change):
    status, _, errors = run(command, path, "--set", change)
    assert status == 2
    assert "the recipe has no layer 'nvdi'. Did you mean 'ndvi'?" in errors
    assert not (path.parent / "out").exists()


def test_set_keeps_what_was_typed_in_short_or_in_capitals(tmp_path):
    typed = {
        "output": "out",
        "Time": {"Start": 2001, "END": 2005, "step": "month"},
        "area": "farm.gpkg",
        "sources": {"S": "pc-landsat", "t": {"use": "tern-fractional-cover"}},
        "layers": {"NDVI": "S.ndvi"},
        "forecast": "NDVI",
    }
    changes = "time.end=2003 time.step=null area.buffer_km=25 sources.S.latency=9 sources.t.stac.page=7"
    recipe = load(typed, [*changes.split(), "layers.NDVI.reduce=max", "forecast.horizon=2"], str(tmp_path))
    assert (str(recipe.time.start), str(recipe.time.end), recipe.time.step) == ("2001", "2003", None)
    assert (recipe.area.path, recipe.area.buffer_km) == (str(tmp_path / "farm.gpkg"), 25)
    assert (recipe.sources["S"].use, recipe.sources["S"].latency) == ("pc-landsat", 9)
    assert (recipe.sources["t"].stac.url[-15:], recipe.sources["t"].stac.page) == ("collection.json", 7)
    assert (recipe.layers["NDVI"].origin, recipe.layers["NDVI"].reduce) == (("S.ndvi",), "max")
    assert (recipe.forecast.target, recipe.forecast.horizon) == (("NDVI",), 2)
    named = typed | {"layers": {"use": {"from": "S.red", "classes": {1: "Grass", 2: "Trees"}}}}
    assert load(named, "layers.use.classes.2=null").layers["use"].classes == {1: "Grass"}
    assert load(typed | {"area": [1, 2, 3, 4]}, "area.buffer_km=5").area.bounds == (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("years", "remedy"), [((1985, 1991), "{periods: [1985, 1991]}"), ((1985, 1986), "{step: year}")]
)
def test_yearly_maps_are_not_cut_into_seasons_by_default(path, run, years, remedy):
    for year in years:
        tif(path.parent / f"maps/{year}.tif", flat(year))
    changes = ["time=null", "sources.modis.files=maps/{time:%Y}.tif"]
    with pytest.raises(covercube.InputError, match="holds whole years") as refusal:
        covercube.cube(path, set=changes)
    assert f"`time: {remedy}`" in str(refusal.value)
    cube = covercube.cube(path, set=[*changes, f"time={remedy}"]).store.dataset()
    assert cube["ndvi"][:, 0, 0].values.tolist() == pytest.approx([year / 10000 for year in years])


def test_a_layer_with_no_value_at_all_is_named(path, run):
    tif(path.parent / "data/20200701.tif", flat(9000))
    changes = "time.end=2020-08", "layers.late={from: modis.ndvi, months: 7}", "layers.none.expr=log(-ndvi)"
    status, _, errors = run("cube", path, *(word for change in changes for word in ("--set", change)))
    assert status == 0
    assert [line.split()[0] for line in errors.splitlines() if "no value anywhere" in line] == ["layers.none"]


def test_ctrl_c_says_how_to_resume_and_nothing_else(path, run, monkeypatch):
    def interrupted(*_):
        logging.getLogger("distributed.worker.state_machine").warning("Async instruction ended with CancelledError")
        raise KeyboardInterrupt

    monkeypatch.setattr(import_module("covercube.cube.stage"), "run", interrupted)
    status, _, errors = run("cube", path)
    assert (status, errors.count("\n")) == (130, 1)
    assert errors.startswith("Stopped. The same command resumes")


def test_tables_group_the_digits_of_counts_but_not_of_years(capsys):
    show(Outcome("x", "", 0, tables={"T": [{"year": 2019, "pixels": 1740, "hectares": 104819.3, "share": 0.0}]}))
    assert capsys.readouterr().out.split()[-4:] == ["2019", "1,740", "104,819", "0"]


def test_help_cuts_no_summary_short_and_the_version_is_the_packages(run):
    assert "..." not in run("--help")[1].partition("Commands:")[2]
    assert run("--version")[:2] == (0, f"covercube {version('covercube')}\n")


def test_a_stage_without_a_section_says_so(path, run):
    assert "no `forecast` section" in run("forecast", path)[2]


def test_a_run_ends_with_zones_and_the_reports_path(path, run):
    paddocks(path, ["=1+1", "b"])
    status, printed, _ = run("run", path, "--set", "zones=paddocks.gpkg")
    stages = [line.partition(":")[0] for line in printed.splitlines() if not line.startswith(" ")]
    assert (status, stages) == (0, ["cube", "zones", "report"])
    assert printed.splitlines()[-1].strip() == str(path.parent / "out/report/index.html")
    assert list(covercube.open(path, "zones")["mean"]) == [0.5, 0.5]
    assert "report/index.html" in (path.parent / "out/catalog.json").read_text()


@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("zones={path: paddocks.gpkg, thresholds: {ndvi: 30}}", "30 is outside its range, -1 to 1"),
        ("forecast=ndvi", "forecast: "),
        ("benchmark={target: ndvi, season: MAM}", "too few years"),
        ("change={of: ndvi}", "holds measurements"),
        ("zones=far.gpkg", "None of the zones overlaps"),
        ("report.main=ndvi_count", "is not a measurement"),
    ],
)
def test_what_a_later_stage_would_refuse_is_refused_before_the_cube_is_built(path, run, command, change, message):
    paddocks(path, ["a", "b"])
    geopandas.GeoSeries([shapely.box(147, -30, 148, -29)], crs=4326).to_file(path.parent / "far.gpkg")
    status, _, errors = run(command, path, "--set", change, "--set", "layers.ndvi.valid=[-1, 1]")
    assert (status, message in errors) == (2, True)
    assert not (path.parent / "out").exists()
    assert run("cube", path, "--set", change)[0] == 0


def test_bad_zones_are_refused_before_the_cube_is_built(path, run):
    paddocks(path, ["Bore", "Bore"])
    status, _, errors = run("zones", path, "--set", "zones={path: paddocks.gpkg, id: name}")
    assert (status, errors.count("\n")) == (2, 1)
    assert "zones.id: 'Bore' names more than one" in errors
    assert not (path.parent / "out").exists()


def test_query_prints_nothing_but_csv(path, run):
    covercube.cube(path)
    status, printed, errors = run("query", path, "--at", "563100,-2406000", "--crs", "32655")
    assert (status, errors) == (0, "")
    assert printed == '"point","x","y","time","ndvi"\n"1",563100,-2406000,2020-03-01,0.5\n'


def test_compare_classifiers_is_offered_by_the_package():
    from covercube.classify.table import compare_classifiers

    assert covercube.compare_classifiers is compare_classifiers
    assert not hasattr(covercube, "compare")


def test_catalog_lists_entries_with_their_bands(run):
    assert "bands: bare (%), green (%), nongreen (%), cover (%)" in run("catalog")[1]


def test_init_keeps_comments_sets_the_area_and_never_overwrites(tmp_path, run):
    path = tmp_path / "mine/recipe.yaml"
    arguments = "init", path, "--pipeline", "queensland-property", "--area", "145.1,-20.2,145.3,-20", "--start", "2005"
    assert run(*arguments)[0] == 0
    recipe = load(path)
    assert (recipe.area.bounds, str(recipe.time.start), recipe.time.step) == (
        (145.1, -20.2, 145.3, -20),
        "2005",
        "season",
    )
    assert "# Under 50% cover" in path.read_text()
    assert "already exists" in run(*arguments)[2]


@pytest.mark.parametrize(
    "saved",
    [
        RECIPE.replace("\n", "\r\n").encode("utf-8-sig"),
        RECIPE.encode("utf-16"),
        RECIPE.replace("2020-03", "2020.03").encode(),
        RECIPE.replace("reduce: median", "Reduce: MEDIAN").replace("layers", "Layers").encode(),
        RECIPE.replace("2020-03", "'2020/3'").replace("0.0001", "1e-4").encode(),
    ],
)
def test_a_recipe_means_the_same_however_it_was_saved(path, saved):
    clean = load(path)
    path.write_bytes(saved)
    assert load(path).model_dump() == clean.model_dump()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RECIPE + "layers: {}\n", "line 10: 'layers' is given twice"),
        (RECIPE.replace("0.0001", "!!float small"), "does not fit its tag"),
        (RECIPE + "#" * 1_000_000, "larger than 1,000,000 bytes"),
        (RECIPE.replace("  modis", "\tmodis"), "Remove the tabs"),
        (
            "a: &a [1,1,1,1]\n"
            + "".join(f"{k}: &{k} [{f'*{j},' * 9}]\n" for j, k in zip("abcdefgh", "bcdefghi", strict=True)),
            "limit",
        ),
    ],
    ids=["twice", "tag", "size", "tabs", "aliases"],
)
def test_a_broken_recipe_is_named(path, run, text, message):
    path.write_text(text)
    assert message in run("cube", path)[2]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_of_dates_is_read_however_it_was_saved(path, encoding):
    (path.parent / "dates.txt").write_text("2020-04-01 clé\r\n\r\n", encoding)
    changes = {"sources.modis.files": "data/*.tif", "sources.modis.dates": "dates.txt"}
    assert covercube.plan(path, set=changes).summary.endswith("1 task would add 2020-03")


def test_october_written_with_a_point_is_not_january(path):
    assert str(load(path, "time.end=2020.10").time.end) == "2020-10"


def test_the_demo_does_not_run_a_recipe_of_the_users_own(path, run):
    (path.parent / "data").rename(path.parent / "scenes")
    assert "is not the demo's recipe" in run("demo", path.parent)[2]
    assert not (path.parent / "data").exists()


def test_help_imports_no_heavy_library():
    script = "import sys, covercube.cli; print({'numpy', 'pydantic', 'torch', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
