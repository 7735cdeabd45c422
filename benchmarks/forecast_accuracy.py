"""The default model on five real records (set COVERCUBE_SAMPLES), with the last quarter of each as the test."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import covercube
from benchmarks.measure import SCRATCH, table
from covercube.core.location import Location
from covercube.learn.files import ModelFile

NAMES = ("Mohinora", "Australia", "Marsabit", "Fowlers Gap", "Tura")
BASELINES = ("persistence", "last year", "climatology", "damped anomaly")


def recipe(name: str, samples: Path, output: Path, **forecast: Any) -> dict[str, Any]:
    """Each record as seasonal medians of `value`, with seasonal rain where it has any."""

    def grids(path: str, asset: str, **band: Any) -> dict[str, Any]:
        return {"grids": str(samples / path), "bands": {"value": {"asset": asset, **band}}}

    modis = {
        "files": f"{samples}/mohinora-modis-ndvi/*/MOD13Q1.A{{time:%Y%j}}.*.{{asset}}.tif",
        "bands": {"value": {"asset": "250m_16_days_NDVI", "scale": 0.0001, "nodata": -32768}},
        "mask": {"asset": "250m_16_days_pixel_reliability", "keep": [0, 1]},
    }
    gimms, gpcp = "australia-gimms-gpcp/gimms_ndvi_regular.nc", "australia-gimms-gpcp/gpcp_precip_monthly_1982_2010.nc"
    marsabit = [grids(f"marsabit-ndvi-chirps/grid_{layer}.nc", layer) for layer in ("ndvi", "rain")]
    fowlers = [grids(f"fowlers-gap/grid_{layer}.nc", layer) for layer in ("cover", "rain")]
    tura = grids("tura-landsat-ndvi/tura_ndvi.nc", "ndvi", scale=0.0001, valid=[-1, 1])
    start, end, threshold, target, *rain = {
        "Mohinora": ("2000-03", "2024-11", 0.5, modis),
        "Australia": ("1982-03", "2010-11", 0.2, grids(gimms, "ndvi"), grids(gpcp, "precip")),
        "Marsabit": ("2001-03", "2019-08", 0.15, *marsabit),
        "Fowlers Gap": ("1987-12", "2022-05", 50, *fowlers),
        "Tura": ("1999-09", "2013-02", 0.7, tura),
    }[name]
    sources, layers = {"target": target}, {"value": {"from": "target.value", "reduce": "median"}}
    if rain:
        sources["rain"], layers["rain"] = rain[0], {"from": "rain.value", "reduce": "sum"}
    return {
        "output": str(output),
        "time": {"start": start, "end": end, "step": "season"},
        "sources": sources,
        "layers": layers,
        "forecast": {"target": "value", "drivers": ["rain"] * len(rain), "thresholds": [threshold], **forecast},
    }


def scores(output: Path) -> pd.DataFrame:
    return pd.read_csv(output / "tables/forecast_scores.csv").set_index(["lead", "method"])


def training(output: Path) -> dict[str, Any]:
    return ModelFile.find(Location(f"{output}/models/forecast")).description["training"]


def points(name: str) -> int:
    """NDVI is shown times 100, like points of cover."""
    return 1 if name == "Fowlers Gap" else 100


def main() -> None:
    if not os.environ.get("COVERCUBE_SAMPLES"):
        print("Skipped: set COVERCUBE_SAMPLES.")
        return
    errors, chances, leads = [], [], []
    for name in NAMES:
        output = SCRATCH / "forecast" / name / "default"
        shutil.rmtree(output, ignore_errors=True)
        covercube.forecast(recipe(name, Path(os.environ["COVERCUBE_SAMPLES"]).resolve(), output))
        scored, unit = scores(output), points(name)
        mae, model = scored.mae.unstack() * unit, scored.loc[1, "model"]
        gain = 100 * (1 - mae.model / mae[list(BASELINES)].min(axis=1))
        errors.append({"set": name, **mae.loc[1, [*BASELINES, "model"]], "% under the best": f"{gain[1]:.1f}"})
        leads.append({"set": name, **{f"lead {lead}": f"{value:.1f}" for lead, value in gain.items()}})
        chances.append(
            {
                "set": name,
                "90% covers": 100 * model.coverage_90,
                "over all leads": 100 * scored.coverage_90.mean(),
                "50% covers": 100 * model.coverage_50,
                "pinball": unit * model.pinball,
                "Brier skill": model.filter(like="brier").iloc[0],
                "low MAE": unit * model.low_mae,
                "best baseline's": unit * scored.low_mae[1][list(BASELINES)].min(),
                "low bias": unit * model.low_bias,
                "SSIM": model.ssim,
            }
        )
    chances.append({"set": "mean", **{key: np.mean([row[key] for row in chances]) for key in list(chances[0])[1:4]}})
    table("MAE one season ahead", errors)
    table("% under the best baseline, by lead", leads)
    table("Intervals, thresholds and low cover, one season ahead", chances)
