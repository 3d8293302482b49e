"""Variants and sweeps in experiment files."""

from pathlib import Path

import pytest

from powermemo_gui import InputError
from powermemo_gui.experiment.config.experiment import Experiment, load_experiment, save_experiment
from powermemo_gui.experiment.config.variants import apply_sweeps


@pytest.mark.parametrize(
    "sweeps", [["S=1,2", "S=3,4"], ["frequency=600", "frequency=1200"], ["file=a/x,b/x", "file=c/y,d/x"]]
)
def test_sweep_that_overrides_a_variant_is_rejected(sweeps):
    with pytest.raises(InputError, match="would override"):
        apply_sweeps({}, sweeps)


def test_variables_keep_digits_and_files_expand_home_directory(tmp_path):
    text = "files = ['~/app']\nscript = 'run {{V}} {{N}}'\n[variants.a]\nvariables = { V = 1.10, N = 1_0e6 }"
    path = tmp_path / "e.toml"
    path.write_text(text)
    (run,) = load_experiment(path).expand_variants().values()
    assert (run.script, run.files) == ("run 1.10 10e6", (Path.home() / "app",))


def test_sweeps_combine_and_apply_to_script_scenario_and_target():
    variants = apply_sweeps({}, ["N=1,2", "frequency=600 MHz,1200", "LEVEL=-70"])
    experiment = Experiment(
        script="run {{N}} {{other}}", scenario="signal {{ LEVEL }} dBm", variants=variants
    )
    runs = experiment.expand_variants()
    assert list(runs) == [f"N={n}, {mhz} MHz, LEVEL=-70" for n in (1, 2) for mhz in (600, 1200)]
    last = runs["N=2, 1200 MHz, LEVEL=-70"]
    assert (last.script, last.scenario, last.target.frequency_mhz) == (
        "run 2 {{other}}",
        "signal -70 dBm",
        1200,
    )


def test_variants_round_trip_through_file(tmp_path):
    (tmp_path / "near.scenario").write_text("signal -50 dBm\nwait 1 s\n")
    text = "script = 'x'\n\n[variants.\"a b\"]\n# close by\nscenario = 'near.scenario'\nfiles = ['new/app']\n"
    path = tmp_path / "e.toml"
    path.write_text(text)
    loaded = load_experiment(path)
    save_experiment(loaded.changed(repeat=4), path, keep_comments=True)
    assert "# close by\nscenario = 'near.scenario'" in path.read_text()
    assert load_experiment(path) == loaded.changed(repeat=4)
    extended = loaded.changed(
        variants=apply_sweeps(loaded.variants, ["frequency=600", 'X="y\\']), target={"quiet": True}
    )
    save_experiment(extended, path, keep_comments=True)
    assert load_experiment(path) == extended
