"""LightGBM, stopped when the validation loss no longer falls."""

from covercube.classify.models.base import Course, Fitted
from covercube.classify.models.forest import predict
from covercube.learn.trees import Trees

__all__ = ["fit", "predict"]

_PATIENCE = 30


def fit(course: Course) -> Fitted:
    import lightgbm

    settings = course.settings.lightgbm
    leaf = settings.min_leaf or min(100, max(2, len(course.training.classes) // 100))
    parameters = {
        "objective": "multiclass",
        "num_class": course.outputs,
        "learning_rate": settings.rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": leaf,
        "min_sum_hessian_in_leaf": 10 * (leaf / 100) ** 3,  # 10 at full size; a small sample would never split at that
        "feature_fraction": settings.feature_share,
        "bagging_fraction": settings.sample_share,
        "bagging_freq": 5,
        "lambda_l1": settings.l1,
        "lambda_l2": settings.l2,
        "seed": course.settings.seed,
        "num_threads": course.threads or 0,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    training, validation = (lightgbm.Dataset(one.values.T, one.classes) for one in (course.training, course.validation))
    stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
    booster = lightgbm.train(parameters, training, settings.rounds, [validation], callbacks=[stop])
    return Fitted(Trees.of(booster).arrays(), {"rounds": booster.best_iteration, "min_leaf": leaf}, {})
