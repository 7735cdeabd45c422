import numpy as np
import pytest
from torch import nn

from covercube import InputError, ReadError
from covercube.core.location import Location
from covercube.learn.files import ModelFile
from covercube.learn.inference import load_network, predicting, to_array

WEIGHTS = {"weight": np.float32([[1, 2], [3, 4]]).T, "bias": np.float32([10, 20])}


def linear(description):
    return nn.Linear(description["width"], description["width"])


def test_a_saved_network_predicts_and_is_loaded_once(tmp_path):
    ModelFile.save(Location(str(tmp_path)), WEIGHTS, {"width": 2})
    network = load_network(ModelFile.find(Location(str(tmp_path))), linear)
    with predicting(network, exact=True) as tensor:
        assert to_array(network(tensor(np.float32([1, 0])))).tolist() == [11, 22]
    assert load_network(ModelFile.find(Location(str(tmp_path))), linear) is network


def test_a_new_model_becomes_current_and_the_old_one_stays(tmp_path):
    folder = Location(str(tmp_path))
    assert ModelFile.find(folder) is None
    old = ModelFile.save(folder, WEIGHTS, {"width": 2}, {"seconds": 1})
    assert ModelFile.save(folder, WEIGHTS, {"width": 2}, {"seconds": float("nan")}) == old
    new = ModelFile.save(folder, {**WEIGHTS, "bias": np.zeros(2, np.float32)}, {"width": 2})
    assert ModelFile.find(folder) == new != old
    np.testing.assert_equal(old.weights, WEIGHTS)


def test_a_damaged_or_newer_model_is_named(tmp_path):
    model = ModelFile.save(Location(str(tmp_path)), WEIGHTS, {})
    (tmp_path / f"{model.id}.safetensors").write_bytes(b"cut short")
    model.location.write(b'{"format": 99}')
    with pytest.raises(ReadError, match="safetensors is damaged"):
        _ = model.weights
    with pytest.raises(InputError, match="Upgrade covercube"):
        _ = model.description
