import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

from covercube import ReadError
from covercube.core.location import Location
from covercube.learn.files import ModelFile
from covercube.learn.trees import Trees, load_trees

BOOSTED = {"n_estimators": 8, "n_jobs": 1, "verbose": -1, "min_child_samples": 2}


def table(count, seed, gappy=(0, 1)):
    """Column 2 holds whole numbers, so that values fall on thresholds, and a gap in column 0 tells of the answer."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((count, 5)).astype(np.float32)
    features[:, 2] = rng.integers(-4, 5, count) / (1 + seed)
    answer = features[:, 0] + np.sin(3 * features[:, 1]) + features[:, 2] * features[:, 3]
    for column in gappy:
        features[rng.random(count) < 0.1, column] = np.nan
    return features, answer + 5 * np.isnan(features[:, 0])


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (RandomForestRegressor(5, random_state=0), 0),
        (RandomForestRegressor(3, min_samples_split=10_000), 0),
        (ExtraTreesRegressor(5, max_depth=5, random_state=0), 0),
        (RandomForestClassifier(5, random_state=0), 4),
        (RandomForestClassifier(5, max_depth=8, class_weight="balanced", random_state=0), 2),
        (lightgbm.LGBMRegressor(**BOOSTED), 0),
        (lightgbm.LGBMRegressor(objective="quantile", alpha=0.1, num_leaves=300, **BOOSTED), 0),
        (lightgbm.LGBMClassifier(**BOOSTED), 2),
        (lightgbm.LGBMClassifier(**BOOSTED), 4),
    ],
)
def test_predictions_equal_the_librarys_with_gaps_seen_and_unseen_in_training(model, classes):
    features, answer = table(2000, 0)
    model.fit(features, np.digitize(answer, np.linspace(-1, 1, classes - 1)) if classes else answer)
    unseen, _ = table(9001, 1, gappy=range(5))
    # As in a map, some features are nearly or wholly the same, or missing, for thousands of pixels together.
    unseen[4000:, 0], unseen[4000:, 1], unseen[4000:, 3] = np.nan, np.linspace(0.2, 0.4, 5001), features[0, 3]
    expected = model.predict_proba(unseen).T if classes else model.predict(unseen)[None]
    np.testing.assert_allclose(Trees.of(model).predict(unseen.T), expected, rtol=1e-13, atol=1e-15)


def test_images_keep_their_shape_and_other_features_are_refused():
    features, answer = table(60, 0)
    trees = Trees.of(RandomForestRegressor(2).fit(features, answer))
    np.testing.assert_array_equal(
        trees.predict(features.T.reshape(5, 6, 10)), trees.predict(features.T).reshape(1, 6, 10)
    )
    assert trees.predict(np.empty((5, 0))).shape == (1, 0)
    with pytest.raises(ValueError, match="5 features, not 4"):
        trees.predict(features.T[:4])


@pytest.mark.parametrize("options", [{"objective": "poisson"}, {"linear_tree": True}, {"zero_as_missing": True}])
def test_a_booster_that_would_be_predicted_wrongly_is_refused(options):
    features, answer = table(200, 0)
    with pytest.raises(ValueError, match="supported"):
        Trees.of(lightgbm.LGBMRegressor(**BOOSTED, **options).fit(features, abs(answer)))


def test_saved_trees_predict_alike_and_damaged_ones_are_never_walked(tmp_path):
    features, answer = table(200, 0)
    forest = RandomForestRegressor(3).fit(features, answer)
    arrays = Trees.of(forest).arrays()
    saved = ModelFile.save(Location(str(tmp_path)), arrays, {})
    np.testing.assert_array_equal(load_trees(saved).predict(features.T)[0], forest.predict(features))
    for part, value in (("child", 10**6), ("slot", 10), ("trees", 10**6)):
        damaged = {name: array.copy() for name, array in arrays.items()}
        damaged[f"trees.{part}"].flat[0] = value
        with pytest.raises(ReadError, match="damaged"):
            load_trees(ModelFile.save(Location(str(tmp_path)), damaged, {}))
