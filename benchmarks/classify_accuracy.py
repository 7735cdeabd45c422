"""Accuracy of the classifiers on real samples (set COVERCUBE_SAMPLES). Takes about ten minutes."""

import os
import shutil
from pathlib import Path

import pandas as pd
import rasterio

import covercube
from benchmarks.measure import SCRATCH, measure, table
from covercube.classify.table import compare_classifiers

FOCAL = [3, 7, 15, 31]


def north_carolina(samples: Path, name: str, **classify: object) -> dict:
    """Bands 1 to 5, trained on the columns below 335 and tested on those from 345."""
    folder = samples / "nc-landsat"
    with rasterio.open(folder / "lsat7_2000_10.tif") as band:
        west, south, east, north = band.bounds
        test = {"bounds": [west + 345 * band.res[0], south, east, north], "crs": band.crs.to_string()}
    bands = dict(zip(("blue", "green", "red", "nir", "swir1"), ("10", "20", "30", "40", "50"), strict=True))
    return {
        "output": SCRATCH / "north-carolina" / name,
        "time": {"periods": [2000]},
        "sources": {"etm": {"files": f"{folder}/lsat7_{{time:%Y}}_{{asset}}.tif", "bands": bands}},
        "layers": {"dn": {"from": "etm", "reduce": "mean"}},
        "classify": {
            "features": ["dn"],
            "labels": str(folder / "strata.tif"),
            "validation": {"test": test, "gap_km": 0.285},
            **classify,
        },
    }


def mato_grosso_modis(samples: Path, output: Path) -> dict:
    folder, bands = samples / "mato-grosso-modis", ("blue", "red", "nir", "mir", "ndvi", "evi")
    source = {"files": f"{folder}/{{asset}}.tif", "dates": str(folder / "timeline.txt"), "every": "16 days"}
    return {
        "output": output,
        "time": {"start": "2007-09", "end": "2013-08", "step": "month"},
        "sources": {"modis": {**source, "bands": {band: band for band in bands}}},
        "layers": {"modis": {"from": "modis", "reduce": "mean"}},
        "classify": {
            "features": ["modis"],
            "step": "year",
            "year_starts": 9,
            "labels": {"path": str(folder / "samples.csv"), "date": "from"},
        },
    }


def commonest(output: Path) -> str:
    """Its share of all the labelled pixels, as mapped and as labelled."""
    mapped, labels = covercube.open(output, "classes")["classes"], covercube.open(output, "labels")["labels"]
    pairs = pd.DataFrame({"map": mapped.sel(time=labels.time).values.ravel(), "labels": labels.values.ravel()}).dropna()
    return "{map:.1%} for {labels:.1%}".format(**(pairs == pairs["labels"].mode()[0]).mean())


def compare(recipe: dict, **changes: object) -> list[dict]:
    """The stage's table of models from a fresh start, with the cost of the whole run."""
    shutil.rmtree(recipe["output"], ignore_errors=True)
    cost = measure(lambda: covercube.classify(recipe, set=changes))
    scores = ("validation_overall", "test_overall", "test_kappa")
    quantity = covercube.open(recipe["output"], "tables/accuracy")["quantity"][0]
    return [
        {"model": row["model"], "split": row["split"], **{key: f"{row[key]:.3f}" for key in scores}}
        | (
            {"quantity": f"{quantity:.3f}", "commonest class": commonest(recipe["output"]), **cost.columns()}
            if row["used"]
            else {}
        )
        for row in cost.result.tables["Models"]
    ]


def sample_table(samples: Path) -> list[dict]:
    folder = samples / "mato-grosso-samples"
    series = pd.read_csv(folder / "series.csv").sort_values(["sample_id", "date"])
    wide = series.drop(columns="date").set_index(["sample_id", series.groupby("sample_id").cumcount()]).unstack()
    wide.columns = [f"{band}_{step}" for band, step in wide.columns]
    joined = pd.read_csv(folder / "samples.csv", index_col="sample_id").join(wide)
    scores = compare_classifiers(joined, features=wide.columns, label="label", group=["longitude", "latitude"])
    return scores[["model", "overall", "overall_se", "kappa", "seconds"]].round(3).astype(str).to_dict("records")


def main() -> None:
    if not os.environ.get("COVERCUBE_SAMPLES"):
        print("Skipped: set COVERCUBE_SAMPLES to the folder of real sample data.")
        return
    samples = Path(os.environ["COVERCUBE_SAMPLES"]).resolve()
    likeliest = {"match_areas": False}
    runs = {
        "forest": {},
        "forest, likeliest": likeliest,
        "forest, focal means": {"focal": FOCAL},
        "unet": {"model": "unet"},
        "forest, no test area": {"validation": {}},
        "forest, likeliest, no test area": {"validation": {}, **likeliest},
        "lightgbm, no test area": {"validation": {}, "model": "lightgbm"},
        "lightgbm, likeliest, no test area": {"validation": {}, "model": "lightgbm", **likeliest},
        "forest, focal means, no test area": {"focal": FOCAL, "validation": {"split": "random"}},
    }
    rows = [
        {**row, "model": name}
        for name, settings in runs.items()
        for row in compare(north_carolina(samples, name.replace(", ", "-").replace(" ", "-"), **settings))
    ]
    table("North Carolina", rows)
    recipe = mato_grosso_modis(samples, SCRATCH / "mato-grosso")
    table("Mato Grosso, MODIS and dated points", compare(recipe, **{"classify.model": ["forest", "lightgbm", "dnn"]}))
    table("Mato Grosso sample table, five folds by location", sample_table(samples))
