from collections import Counter

import numpy as np
import pytest
from affine import Affine
from pyproj import Geod
from scipy import stats

from covercube.benchmark import paper
from covercube.benchmark.circle import Circle
from covercube.benchmark.forest import Forester
from covercube.benchmark.samples import Samples, draw_samples
from covercube.benchmark.selection import select
from covercube.benchmark.spreads import fit_spreads
from covercube.benchmark.study import Study
from covercube.core.grid import Grid, Window
from covercube.store import Array
from tests.benchmark.cubes import cube, layers, section, spring
from tests.stores import job_at


@pytest.fixture(scope="module")
def published(tmp_path_factory, runner):
    with job_at(tmp_path_factory.mktemp("methods"), runner) as job:
        return cube(job, tile=32)


def table(count, seed=0):
    """Features 0 and 2 decide the change, 3 nearly repeats 0, and the others are noise."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((6, count)).astype(np.float32)
    features[3] = features[0] + 0.3 * features[3]
    change = 3 * features[0] + 2 * np.abs(features[2]) + 0.3 * rng.standard_normal(count).astype(np.float32)
    return Samples(*np.zeros((4, count)), change, features)


def test_points_hold_their_own_years_values_and_each_chunk_is_read_once(published, runner, monkeypatch):
    reads, fetch = Counter(), Array._fetch

    def counted(array, batch):
        reads.update((array.variable.name, plane, cell) for _, plane, cell in batch)
        return fetch(array, batch)

    monkeypatch.setattr(Array, "_fetch", counted)
    study, truth = Study.of(published, section()), layers()
    points = draw_samples(study, published.tiles, runner)
    assert set(reads.values()) == {1}
    assert len(set(zip(points.row, points.col, points.year, strict=True))) == 3000
    assert stats.chisquare(np.bincount(points.year - 2005)).statistic < 40

    def before(name, lag):
        return truth[name][spring(points.year) - lag, points.row, points.col]

    static = [image[points.row, points.col] for image in (truth["rain"][3:43].mean(axis=0), truth["sand"])]
    expected = [before("cover", 4), *(before("rain", lag) for lag in range(7)), *static]
    np.testing.assert_allclose(points.features, expected, rtol=1e-5)
    np.testing.assert_array_equal(points.change, before("cover", 0) - before("cover", 4))
    assert not any(before("burnt", lag).any() for lag in range(7))
    assert truth["trees"][points.row, points.col].max() <= 15


def test_selection_drops_noise():
    steps = select(Forester(table(500), np.random.default_rng(0), 1))
    assert {0, 2, 3} <= set(steps["threshold"])
    assert {0, 2} <= set(steps["prediction"]) <= set(steps["interpretation"]) <= {0, 2, 3}


def test_out_of_bag_errors_equal_scikit_learns():
    points = table(400)
    forest = Forester(points, np.random.default_rng(0), 1).grow(np.arange(6), 20)
    forest.add(20)
    whole = forest._estimator.set_params(warm_start=False, oob_score=True).fit(points.features.T, points.change)
    np.testing.assert_allclose(forest.errors, points.change - whole.oob_prediction_, atol=1e-12)


def test_the_papers_quantile_is_the_rounded_share_of_out_of_bag_errors_below(published):
    study = Study.of(
        published,
        section(method="paper", predictors=[{"layer": "rain", "lags": [0, 1, 2, 3]}], forest={"select": False}),
    )
    model, scores = paper.fit_paper(study, table(1001), 1)
    unseen = table(500, seed=1)
    expected = model.expect(unseen.features)
    shares = stats.percentileofscore(model.errors, unseen.change - expected, "weak")
    np.testing.assert_array_equal(model.rank(unseen.change, expected, expected, expected), np.floor(shares + 0.5))
    assert (len(model.errors), scores["validation"][0]["points"]) == (801, 200)
    assert scores["validation"][0]["r2"] > 0.95
    assert scores["mtry"] >= 4
    assert max(scores["importance"], key=scores["importance"].get) == "start"


def test_quantiles_allow_for_a_spread_that_shrinks_with_cover_and_grows_with_rain():
    def years(seed):
        rng = np.random.default_rng(seed)
        start, rain = rng.uniform((20, 200), (98, 800), (40_000, 2)).T.astype(np.float32)
        swing = np.repeat(rng.standard_normal(2000), 20).astype(np.float32)
        return (
            swing + (110 - start) / 10 * (0.5 + rain / 1000) * rng.standard_normal(40_000, np.float32),
            swing,
            start,
            rain,
        )

    errors, swing, start, rain = years(0)
    whole, local = fit_spreads(errors, swing, np.ones_like(swing), start, np.zeros_like(start), rain, 2000)
    errors, swing, start, rain = years(1)
    for quantile in (whole.rank(errors, 0 * swing, start, rain), local.rank(errors, swing, start, rain)):
        for group in (start < 40, start > 85, rain < 400, rain > 600):
            assert [np.mean(quantile[group] < 10), np.mean(quantile[group] > 90)] == pytest.approx(
                [0.1, 0.1], abs=0.015
            )


@pytest.mark.parametrize("radius", [60_000, 300_000])
def test_a_circle_on_a_grid_of_degrees_is_round_on_the_ground(radius):
    grid = Grid("EPSG:4326", Affine(0.05, 0, 140, 0, -0.05, -40), (400, 400))
    circle = Circle.of(grid, radius)
    cells = circle.cells(Window(60, 200, 280, 1))
    found = circle.sums(np.ones(circle.around(cells).shape), cells)[[0, -1], 0] * circle.side**2
    lon, lat = grid.transform @ (np.indices(grid.shape)[::-1] + 0.5)
    distances = [
        Geod(ellps="WGS84").inv(lon, lat, 0 * lon + lon[row, 200], 0 * lat + lat[row, 200])[2] for row in (60, 339)
    ]
    assert found == pytest.approx([np.sum(metres <= radius) for metres in distances], rel=0.02)
