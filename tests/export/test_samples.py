"""The export of samples as CSV."""

import numpy as np
import pandas
import pytest

from powermemo_gui import export_run, open_run
from powermemo_gui.export import samples
from tests.support.runs import format_power_csv, import_texts


def test_samples_keep_gaps_and_are_clipped_to_range(tmp_path):
    export_run(
        import_texts(tmp_path, format_power_csv([1, 2, "", 4, 5])), tmp_path / "s.csv", "samples", 0.5, 4.25
    )
    frame = pandas.read_csv(tmp_path / "s.csv")
    np.testing.assert_array_equal(
        frame.iloc[:, :4].T,
        [[0.5, 1, 2, 3, 4], [0.5, 1, 1, 1, 0.25], [1, 2, np.nan, 4, 5], [0.5, 2, np.nan, 4, 1.25]],
    )


def test_binned_samples_conserve_energy_and_peak(demo_path, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "MAX_ROWS", 70_000)
    run = open_run(demo_path)
    notes = export_run(run, tmp_path / "s.csv", "samples", 1, 9)
    frame = pandas.read_csv(tmp_path / "s.csv")
    assert (
        60_000 < len(frame) <= 70_000
        and "mean of 12 samples" in notes[-1]
        and set(frame["source"]) == {"simulated"}
    )
    for rail in run.rails(1, 9):
        assert frame[f"{rail['rail']}_energy_j"].sum() == pytest.approx(rail["energy_j"], rel=1e-9)
        assert frame[f"{rail['rail']}_max_w"].max() == pytest.approx(rail["peak_power_w"])
