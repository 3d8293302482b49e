import json
import math

import numpy as np
import pytest

from powermemo_gui.core.errors import InputError
from powermemo_gui.counters.power_model import FORMAT, PowerModel, load_model

FIELDS = {
    "format": FORMAT,
    "cycles": "cycles",
    "idle_temperature_c": 30,
    "piece_break": {"counter": "misses", "per_cycle": 0.01},
    "terms": [
        {"coefficient": 0.5},
        {"coefficient": 0.01, "temperature": 1, "frequency": 1},
        {"coefficient": 1e-9, "counter": "cycles", "voltage": 2, "piece": "low"},
        {"coefficient": 2e-9, "counter": "misses", "log_knee": 0.02, "piece": "high"},
    ],
    "rate_ranges": {"cycles": [0, 4e9], "misses": [0, 1e8]},
    "condition_ranges": {"voltage_v": [0.9, 1.3], "frequency_hz": [1e9, 2e9], "temperature_c": [30, 70]},
}
MODEL = PowerModel.from_json(json.dumps(FIELDS), "model.json")
CONDITIONS = {"voltage_v": 1.2, "frequency_hz": 2e9, "temperature_c": 40}


def test_piece_is_selected_per_core_and_halted_core_has_zero_power():
    estimate = MODEL.estimate({"cycles": [[1e9, 1e9, 0]], "misses": [[1e6, 2e7, 0]]}, **CONDITIONS)
    assert estimate.core_w[0] == pytest.approx([1.44, 2 * math.log(2), 0])
    assert estimate.shared_w == pytest.approx([0.5 + 0.01 * 10 * 2])
    assert estimate.total_w == pytest.approx([2.14 + 2 * math.log(2)])
    assert not estimate.outside.any()


@pytest.mark.parametrize("counter", ["cycles", "misses"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_invalid_rate_gives_nan_power(counter, value):
    rates = {"cycles": np.full((2, 2), 1e9), "misses": np.full((2, 2), 1e6)}
    rates[counter][0, 1] = value
    estimate = MODEL.estimate(rates, **CONDITIONS)
    assert np.isnan(estimate.core_w).tolist() == [[False, True], [False, False]]
    assert np.isnan(estimate.total_w).tolist() == [True, False]


def test_missing_input_raises_input_error():
    with pytest.raises(InputError, match="needs misses, temperature_c"):
        MODEL.estimate({"cycles": [1e9]}, 1.0, 1e9)


def test_mismatched_shapes_raise_input_error():
    with pytest.raises(InputError, match="differ in shape"):
        MODEL.estimate({"cycles": [[1e9, 1e9]], "misses": [1, 2]}, **CONDITIONS)


def test_inputs_outside_the_training_range_are_flagged():
    rates = {"cycles": [[1e9, 1e9], [3e9, 3e9], [1e9, 1e9]], "misses": np.zeros((3, 2))}
    estimate = MODEL.estimate(rates, 1.0, 2e9, [70.5, 50, 90])
    assert estimate.outside.tolist() == [False, True, True]
    assert [name for name, rows in estimate.out_of_range.items() if rows.any()] == ["cycles", "temperature_c"]


def test_model_file_round_trips_and_is_not_overwritten(tmp_path):
    path = tmp_path / "model.json"
    MODEL.save(path)
    assert load_model(path) == MODEL
    assert '\n    {"coefficient": 0.5},\n' in path.read_text()
    with pytest.raises(InputError, match="already exists"):
        MODEL.save(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "lacks the format"),
        (json.dumps(FIELDS | {"cycles": None}), "need 'cycles'"),
        (json.dumps(FIELDS | {"piece_break": None}), "no 'piece_break'"),
        (json.dumps(FIELDS | {"rate_ranges": {}}), "'cycles' has no training range"),
        (json.dumps(FIELDS | {"terms": [{"coefficient": math.nan}]}), "finite"),
        (json.dumps(FIELDS | {"terms": [{"coefficient": 1, "voltge": 2}]}), "Did you mean 'voltage'"),
    ],
    ids=range(8),
)
def test_invalid_model_file_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        PowerModel.from_json(text, "model.json")
