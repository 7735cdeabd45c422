import numpy as np
import pytest
import shapely
from matplotlib.colors import to_rgb

from covercube.core.grid import Window
from covercube.report.atlas import Sheet
from covercube.report.colours import Scale
from covercube.report.layers import layers_of
from covercube.report.section import Report
from covercube.report.subject import Subject
from covercube.report.views import Site, sample
from tests.outputs import write_output
from tests.report.pages import closest
from tests.stores import albers, job_at, publish

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
BLINDNESS = {
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}


def test_the_steps_of_the_main_scales_differ_to_colour_blind_eyes(tmp_path, runner):
    write_output(tmp_path, runner)
    with job_at(tmp_path, runner) as job:
        stores = {name: job.open(name) for name in ("cube", "forecast")}
    layers = layers_of(Subject.of(stores, Report(), None, {}))
    for scale in (layers["main"].scale, layers["chance0"].scale, Scale.worded((1, 2, 3, 4), "abcde", "RdYlBu")):
        assert min(closest(scale.colours, blindness) for blindness in BLINDNESS.values()) > 8


def test_a_large_site_is_thinned_evenly_to_its_budget(tmp_path, runner):
    rows, cols = np.indices((300, 700))
    with job_at(tmp_path, runner) as job:
        cube = publish(job, {"place": (1000.0 * rows + cols)[None]}, grid=albers(rows.shape, 128))
    site = Site(cube.grid, Window(100, 100, 200, 600))
    by_side, by_count = sample(cube.array("place"), [0], [site.view(60), site.view(1000, 300)])
    assert np.array_equal(by_side[0], (1000 * rows + cols)[105::10, 105::10])
    assert np.array_equal(by_count[0], (1000 * rows + cols)[110::20, 110::20])


def test_a_zone_smaller_than_a_pixel_shows_the_pixel_that_it_lies_in():
    site = Site(albers((4, 4)), Window(0, 0, 4, 4), [shapely.box(2.1, 1.1, 2.3, 1.3)])
    shown = site.view(10).fenced(np.arange(16, dtype=np.float32).reshape(1, 4, 4))
    assert set(shown[np.isfinite(shown)]) == {6}


def test_outlines_lose_detail_rather_than_grow_without_bound():
    turns, rng = np.linspace(0, 2 * np.pi, 3000), np.random.default_rng(0)
    rings = (np.c_[np.cos(turns), np.sin(turns)] * rng.uniform(39, 40, (3000, 1)) for _ in range(60))
    wiggly = [shapely.Polygon(ring + np.array([50 + n % 8 * 100, 50 + n // 8 * 100])) for n, ring in enumerate(rings)]
    grid = albers((800, 800))
    paths = Sheet.of(Site(grid, grid.window)).outlines(wiggly)
    assert 60 * 8 < sum(path.count(" ") for path in paths) / 2 <= 100_000


@pytest.mark.parametrize(("low", "high", "centre"), [(0.41, 0.83, 0.5), (0.6, 0.8, 0.5), (-3, 11, 0), (1e4, 9e4, None)])
def test_a_fitted_scale_spans_the_values_and_parts_at_the_threshold(low, high, centre):
    scale = Scale.fitted(np.linspace(low, high, 500), "BrBG", "", centre)
    steps = scale.steps(np.linspace(low, high, 500))
    assert 4 <= len(set(steps)) <= len(scale.colours) <= 11
    if centre is not None:
        reds = np.array([to_rgb(colour)[0] > to_rgb(colour)[2] for colour in scale.colours])
        assert np.array_equal(reds[steps - 1], np.linspace(low, high, 500) < centre)
