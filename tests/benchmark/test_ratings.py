import numpy as np
import pytest
from scipy import stats

from covercube import InputError
from covercube.benchmark.ratings import Rated, read_ratings
from covercube.benchmark.repeated import repeated_measures
from covercube.benchmark.section import Ratings

ZONES = ["Top", "Bore", "007", "Côté", "NA"]
CLEAN = "NAME,management,condition\nTop,good,A\nBore,poor,D\n007,good,\nCôté,poor,B\nNA,,C\n"
POOR = np.arange(24) < 12


def read(tmp_path, text, **settings):
    (tmp_path / "ratings.csv").write_text(text)
    return read_ratings(Ratings(path=str(tmp_path / "ratings.csv"), **settings), ZONES, "NAME", (2019, 2020))


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (CLEAN, {}),
        ("Ratings\n\nParcel; Condition;MANAGEMENT\n top ;a;Good\nBORE;d;POOR\n7;n/a;good\nCÔTÉ;b;poor\nNA;c;-\n", {}),
        (
            "p,m,c\nTop,good,fine\nBore,poor,ruined\n7.0,good,\nCôté,poor,worn\nNA,,bare\n",
            {"id": "p", "management": "m", "condition": "c", "order": ["Fine", "Worn", "Bare", "Ruined"]},
        ),
    ],
)
def test_ratings_read_alike_however_they_are_typed(tmp_path, text, settings):
    poor = {"Top": False, "Bore": True, "007": False, "Côté": True}
    assert read(tmp_path, text, **settings) == Rated(poor, {"Top": 0, "Bore": 3, "Côté": 1, "NA": 2}, 2020)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("Bore", "Boor"), "row 3, NAME: 'Boor' is not one of the zones"),
        (CLEAN.replace("Top", "Tops"), "Did you mean 'Top'"),
        (CLEAN + "top,poor,B\n", "row 7, NAME: 'top' is rated twice"),
        (CLEAN.replace("Bore,poor", "Bore,fair"), "'fair' is not one of good, poor"),
        (CLEAN.replace(",D", ",E"), "'E' is not one of a, b, c, d"),
        (CLEAN.replace("Bore,poor", "Bore,good"), "3 zones good and 1 poor"),
        ("NAME,condition\nTop,fine\nBore,worn\n", "order: list the classes .* It has: fine, worn"),
        ("NAME,score\nTop,1\n", "no column 'management' or 'condition'"),
    ],
)
def test_a_rating_that_cannot_be_used_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def panel(seed, memory=0.0, lasting=1.0, zones=24):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((zones, 5))
    for year in range(1, 5):
        values[:, year] = memory * values[:, year - 1] + (1 - memory**2) ** 0.5 * values[:, year]
    return values + lasting * rng.standard_normal((zones, 1)) + rng.standard_normal(5)


def test_with_uniform_correlation_the_tests_are_those_of_a_split_plot_anova():
    values = panel(1) - POOR[:, None]
    management, year, _ = repeated_measures(values, POOR)
    between = stats.ttest_ind(values[~POOR].mean(axis=1), values[POOR].mean(axis=1))
    within = values - values.mean(axis=1, keepdims=True)
    error = sum(np.square(group - group.mean(axis=0)).sum() for group in (within[POOR], within[~POOR])) / 88
    assert management["correlation"] == "uniform"
    assert management["effect"] == pytest.approx(values[~POOR].mean() - values[POOR].mean())
    assert [management["F"], management["p"]] == pytest.approx([between.statistic**2, between.pvalue], rel=1e-3)
    assert (year["F"], year["df"]) == (
        pytest.approx(6 * np.square(within.mean(axis=0)).sum() / error, rel=1e-3),
        "4, 88",
    )


def test_autoregression_is_recognised_despite_gaps():
    values = panel(0, memory=0.7, lasting=0, zones=200)
    values[::7, 2] = values[3] = np.nan
    management = repeated_measures(values, np.arange(200) % 2 == 0)[0]
    assert (management["correlation"], management["zones"]) == ("AR(1)", 199)


def test_a_single_year_gives_a_t_test():
    values = panel(0)[:, :1]
    (management,) = repeated_measures(values, POOR)
    assert management["p"] == pytest.approx(stats.ttest_ind(values[POOR, 0], values[~POOR, 0]).pvalue)
