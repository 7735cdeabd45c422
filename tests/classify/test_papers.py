"""The papers' recipes, with their `classify` and `change` sections run on small simulated cubes."""

from datetime import date
from pathlib import Path

import numpy as np
import yaml

from covercube.change.stage import run as change
from covercube.classify.stage import run as classify
from covercube.core.documents import merged
from covercube.recipe import load
from covercube.store import Variable
from tests.classify.scenes import GRID, imagery, layer, plots, publish_cube, table, vegetation, write_raster


def recipe(name, folder, changes):
    document = yaml.safe_load((Path(__file__).parents[2] / "pipelines" / f"{name}.yaml").read_text())
    (folder / "recipe.yaml").write_text(yaml.safe_dump(merged(document, changes), sort_keys=False))
    (folder / "data").mkdir()
    return load(folder / "recipe.yaml")


def test_vegetation_unet(job, tmp_path):
    west, south, east, north = GRID.geobox.boundingbox
    small = {
        "validation": {"block_km": 0.24, "test": {"bounds": [west, south, east, (north + 3 * south) / 4]}},
        "unet": {"encoder": "resnet10t", "weights": "none", "patch": 32, "window": 32, "epochs": 1, "batches": 2},
        "forest": {"trees": 5},
    }
    paper, truth = recipe("vegetation-unet", tmp_path, {"classify": small}), vegetation()
    forests = Variable.of_classes("forest_type", paper.sources["forests"].bands["value"].classes, static=True)
    arrays = {**imagery(np.stack([truth] * 2)), "forest_type": np.where(truth == 1, 13, 0)}
    publish_cube(job, arrays, variables=[forests])
    for name, values in {
        "nvis_major_groups": 23 * (truth == 7),
        "land_use_secondary": 320 + 0 * truth,
        "coast": 0 * truth,
    }.items():
        write_raster(tmp_path / f"data/{name}.tif", values.astype("int16"))
    survey = plots(truth).replace({"Forest": "Eucalyptus", "Grass": "Grassland", "Water": "Mangrove"})
    survey.assign(cover=60, area=400, species=1).to_csv(tmp_path / "data/plots.csv")
    classify(job, paper.classify)
    np.testing.assert_array_equal(layer(job, "labels", "labels")[0], np.select([truth == 1, truth == 2], [4, 5], 6))
    assert table(job, "accuracy").query("scored == 'labels'")["overall"].tolist() == [1] * 5
    assert "0.0% of" in change(job, paper.change).summary


def test_grassland_types(job, tmp_path):
    eras = {name: {"dnn": {"epochs": 1, "layers": [8]}} for name in ("avhrr", "modis")}
    paper = recipe("grassland-types", tmp_path, {"classify": {"eras": eras, "lightgbm": {"rounds": 10}}})
    before, after = vegetation().clip(max=3), vegetation().clip(2, 3)
    truth = np.stack([before, before, after, after])
    publish_cube(job, dict.fromkeys(paper.layers, truth), months=120, start=date(1980, 1, 1))
    for name, values in (("1980s", before), ("2009", after)):
        write_raster(tmp_path / f"data/grassland_types_{name}.tif", values.astype("uint8"))
    plots(vegetation()).replace({"Forest": "2", "Grass": "2", "Water": "3"}).to_csv(tmp_path / "data/quadrats_2021.csv")
    classify(job, paper.classify)
    np.testing.assert_array_equal(layer(job, "classes", "classes"), truth)
    change(job, paper.change)
    np.testing.assert_array_equal(layer(job, "change", "direction"), -1 * (before == 1))
