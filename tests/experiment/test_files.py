"""Loading and saving experiment files."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from powermemo_gui import InputError
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import Experiment, load_experiment, save_experiment


@given(st.text(st.characters(codec="utf-8")) | st.text("\"'\\\n\r #a"))
def test_arbitrary_script_round_trips_through_toml(script):
    saved = tomllib.loads(Experiment(script=script).to_toml()).get("script", "")
    assert saved == script.replace("\r\n", "\n").replace("\r", "\n")


def test_save_preserves_comments_and_relative_paths(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text('# mine\nduration_s = 5  # enough\nfiles = ["data/a.bin"]\n')
    experiment = load_experiment(path)
    assert experiment.files == (tmp_path / "data" / "a.bin",)
    save_experiment(experiment.changed(duration_s=7), path, keep_comments=True)
    assert path.read_text().startswith('# mine\nduration_s = 7.0  # enough\nfiles = ["data/a.bin"]\n')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_and_line_endings_load(tmp_path, encoding):
    path = tmp_path / "experiment.toml"
    path.write_bytes('name = "Größe"\r\nscript = """\r\necho a\r\n"""\r\n'.encode(encoding))
    assert load_experiment(path) == Experiment(name="Größe", script="echo a\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("duration = 5", "Did you mean 'duration_s'"),
        ("duration_s = -1", "'duration_s' cannot be -1"),
        ("duration_s = 2,5", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_experiment_error_names_the_setting(tmp_path, text, message):
    (tmp_path / "e.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_experiment(tmp_path / "e.toml")


@pytest.mark.parametrize("target", ['target = "root@board"', '[target]\nhost = "root@board"  # the old one'])
def test_target_settings_round_trip_and_override_bench(tmp_path, target):
    (tmp_path / "bench.toml").write_text(
        '[target]\nhost = "other"\nrecorder = "perf"\nmodule = "m.ko"\nflush_s = 2'
    )
    path = tmp_path / "experiment.toml"
    path.write_text(f'bench = "bench.toml"\n{target}\n')
    loaded = load_experiment(path)
    changed = loaded.changed(
        target=loaded.target.copy_with_changes(recorder="auto", identity=tmp_path / "key"), duration_s=3
    )
    save_experiment(changed, path, keep_comments=True)
    assert load_experiment(path) == changed and ("the old one" in path.read_text()) == ("#" in target)
    merged_target = load_bench(changed.bench, changed.target).target
    assert (merged_target.host, merged_target.recorder, merged_target.module, merged_target.flush_s) == (
        "root@board",
        "auto",
        tmp_path / "m.ko",
        2,
    )
