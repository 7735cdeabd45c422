from dataclasses import replace

import numpy as np
import pytest

from covercube import InputError
from covercube.benchmark.stage import foresee
from covercube.core.zones import Zones
from covercube.prospect import Prospect
from tests.benchmark.cubes import GRID, TRUTH, benchmark, cube, layers, section
from tests.stores import job_at


@pytest.fixture(scope="module")
def job(tmp_path_factory, runner):
    rows, cols = np.indices(GRID.shape)
    odd = {
        "empty": np.full(GRID.shape, np.nan),
        "strip": np.where(abs(rows - cols) < 4, layers()["cover"], np.nan),
        "late": np.where(np.arange(55)[:, None, None] > 28, layers()["cover"], np.nan),
        "level": np.ones_like(layers()["cover"]),
    }
    with job_at(tmp_path_factory.mktemp("refusals"), runner) as job:
        cube(job, **odd)
        yield job


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": [2005, 2008]}, "train: too few years. Give at least 5, not 4"),
        ({"predictors": [{"layer": "rain", "lags": 40}], "train": None}, "too few years.*2014 to 2017"),
        ({"target": "late"}, "too few years. Only 3 of 2005 to 2014"),
        ({"train": [1991, 2010]}, r"\[1991, 2010\] reaches past the data.*2005 to 2017"),
        ({"train": [2010, 2005]}, "not a range of years"),
        ({"score": [2014, 2017]}, "overlaps `score`.*start `score` at 2015"),
        ({"train": [2005, 2017]}, "leaves none"),
        ({"predictors": ["rain", "empty"]}, "'empty' is empty at 100% of the points"),
        ({"predictors": ["rainfall"]}, "no layer 'rainfall'. Did you mean 'rain'"),
        ({"predictors": ["cover"]}, "would predict itself"),
        ({"target": "sand"}, "'sand' is static"),
        ({"target": "level"}, "never changes"),
        ({"season": "March 3"}, "not a season"),
        ({"season": "Oct"}, "holds seasons, not months"),
        ({"radius_km": None}, r"radius of 25 km: it is only 10\.5 km across.*buffer_km: 25"),
        ({"radius_km": 0.3}, r"too few of the cube's 0\.25 km pixels"),
        ({"target": "strip", "radius_km": 5}, "data fill only .* of such a circle.*buffer_km: 5"),
        ({"woody": "sand"}, "not in percent"),
        ({"woody": {"layer": "trees", "above": -1}}, "only 0 year-on-year changes"),
        ({"land_types": "sand"}, "holds fractions, not class codes"),
        ({"baseline": [1990, 2020]}, "baseline: give at least 5 years, from the cube's 2004 to 2017"),
        ({"forest": {"trees": 50}}, "needs `method: paper`"),
        ({"ratings": "ratings.csv"}, "the recipe has none. Add `zones`"),
    ],
)
def test_bad_input_is_named_and_nothing_is_published(job, settings, message):
    with pytest.raises(InputError, match=message):
        benchmark(job, **settings)
    assert job.find("benchmark") is None


def test_a_short_record_and_a_wide_radius_are_foreseen_from_the_layout_alone(job, tmp_path):
    planned = replace(job.open("cube"), location=job.output / "unbuilt", tokens={})
    whole = TRUTH.paddocks[:1].assign(geometry=GRID.geobox.extent.geom).set_crs(GRID.crs, allow_override=True)
    whole.to_file(tmp_path / "one.gpkg")
    prospect, short = Prospect(planned, job.output), replace(planned.layout, periods=planned.periods[:20])
    foresee(prospect, section())
    for changes, settings, message in (
        ({}, {"radius_km": 6}, "only 10.5 km across"),
        ({"cube": replace(planned, layout=short)}, {"train": None}, "too few years"),
        ({"zones": Zones(path=str(tmp_path / "one.gpkg"))}, {}, "little land round"),
    ):
        with pytest.raises(InputError, match=message):
            foresee(replace(prospect, **changes), section(**settings))
