"""Experiments that name a scenario file."""

from powermemo_gui.experiment.config.experiment import load_experiment, save_experiment


def test_saving_updates_external_scenario_file(tmp_path):
    (tmp_path / "walk.scenario").write_text("signal -50\nwait 1\n")
    path = tmp_path / "e.toml"
    path.write_text('scenario = "walk.scenario"  # shared\n')
    save_experiment(load_experiment(path).changed(scenario="signal -60\nwait 2\n"), path, keep_comments=True)
    assert "# shared" in path.read_text() and "-60" in (tmp_path / "walk.scenario").read_text()
