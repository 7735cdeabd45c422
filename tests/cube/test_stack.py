import pytest
from numpy.testing import assert_allclose

import covercube
from covercube.simulate import write
from tests.rasters import recipe


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("grid", [{"tile": 32}, {"crs": "EPSG:3577", "resolution": 30}])
def test_the_median_of_the_lazy_scenes_equals_the_cube(tmp_path, grid):
    write(tmp_path / "data", shape=(40, 48), first="2019-03", last="2019-08")
    source = {"use": "pc-landsat", "stac": {"url": str(tmp_path / "data/catalog.json")}}
    settings = recipe(tmp_path, source, {"sr": "s"}, grid=grid, time={"start": "2019-03", "end": "2019-08"})
    stack, cube = covercube.scenes(settings), covercube.cube(settings).store.dataset()
    assert stack.chunks is not None
    assert dict(stack.sizes) == {"time": 6, "band": 6, "y": cube.sizes["y"], "x": cube.sizes["x"]}
    assert stack.odc.geobox == cube.sr_red.odc.geobox
    assert 0.05 < stack.isnull().mean() < 0.7
    medians = stack.compute().resample(time="QS-DEC").median()
    assert_allclose(
        medians, cube[[f"sr_{band}" for band in stack.band.values]].to_dataarray().transpose("time", ...), atol=1e-6
    )
