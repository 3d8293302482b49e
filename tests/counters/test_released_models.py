"""Model files of the first release, fitted to simulated boards, with the estimates that the release gave.

The files in released_models/ are never regenerated.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from powermemo_gui.counters.power_model import load_model

MODEL_DIRECTORY = Path(__file__).parent / "released_models"


@pytest.mark.parametrize("name", ["per_cycle", "voltage"])
def test_released_model_gives_unchanged_estimates(name):
    expected = json.loads((MODEL_DIRECTORY / f"{name}.expected.json").read_text())
    model = load_model(MODEL_DIRECTORY / f"{name}.json")
    estimate = model.estimate(expected["rates"], **expected["conditions"])
    np.testing.assert_allclose(estimate.core_w, expected["core_w"], rtol=1e-10)
    np.testing.assert_allclose(estimate.shared_w, expected["shared_w"], rtol=1e-10)
    assert estimate.outside.tolist() == expected["outside"]
