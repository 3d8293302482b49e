"""The virtual bench, and the analysis against its ground truth."""

import h5py
import numpy as np
import pytest

from powermemo_gui import InputError, open_run, run_experiment


def write_virtual_bench(directory, **settings):
    path = directory / "bench.toml"
    path.write_text("[virtual]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))
    return path


def pair_with_truth(run):
    truth = {row["pid"]: row for row in run.table("truth")}
    return [(row, truth[row["pid"]]) for row in run.processes() if row["pid"]]


def test_single_cpu_attribution_matches_ground_truth(tmp_path):
    run = run_experiment(tmp_path / "run.h5", fast=True, bench=write_virtual_bench(tmp_path, cpus=1, seed=7))
    large = [(row, true_row) for row, true_row in pair_with_truth(run) if true_row["cpu_energy_j"] > 0.05]
    assert len(large) >= 5
    for row, true_row in large:
        assert row["cpu_energy_j"] == pytest.approx(true_row["cpu_energy_j"], rel=0.01)


def test_four_cpu_times_and_total_energy_match_ground_truth(demo_path):
    run = open_run(demo_path)
    for row, true_row in pair_with_truth(run):
        assert row["cpu_time_s"] == pytest.approx(true_row["cpu_time_s"], rel=1e-3, abs=1e-4)
    assert run.processes(rail="CPU").total_j == pytest.approx(
        sum(run.table("truth").column("cpu_energy_j")), rel=1e-3
    )
    assert len(run.threads()) > len(run.processes())
    assert any(row["self_energy_j"] < row["energy_j"] for row in run.blocks())


def test_every_table_has_source_simulated(demo_path):
    run = open_run(demo_path)
    for name in set(run.table_names) - {"ranges"}:
        table = run.table(name, block="frame" if name == "calls" else None)
        assert set(table.column("source")) == {"simulated"} and "simulated" in table.format_caption()


def test_seed_determines_12_bit_codes(tmp_path):
    def record_codes(name, seed):
        run_experiment(
            tmp_path / name, fast=True, duration_s=1, bench=write_virtual_bench(tmp_path, seed=seed)
        ).close()
        with h5py.File(tmp_path / name) as hdf:
            return hdf["streams/0/channel0"][:90_000]

    first = record_codes("a.h5", 3)
    assert np.array_equal(first, record_codes("b.h5", 3))
    assert not np.array_equal(first, record_codes("c.h5", 4))
    assert first.min() >= -2048 and first.max() < 2048


def test_unsupported_command_is_rejected_before_recording(tmp_path):
    with pytest.raises(InputError, match=r"Line 2 .* touch x"):
        run_experiment(tmp_path / "run.h5", fast=True, script="echo a\ntouch x\n")
    assert not list(tmp_path.glob("*.h5"))


def test_shell_block_includes_commands_started_in_it(tmp_path):
    script = "camera 0.3\npmemo-mark begin pack\ncompress 0.4\npmemo-mark end\nencoder 0.3"
    run = run_experiment(tmp_path / "run.h5", fast=True, script=script, duration_s=None)
    (block,) = (row for row in run.blocks() if row["name"] == "pack")
    (true_row,) = (row for row in run.table("truth") if row["name"] == "compress")
    assert (block["calls"], block["energy_j"]) == (1, pytest.approx(true_row["cpu_energy_j"], rel=0.02))


def test_unused_target_setting_raises_or_adds_note(tmp_path):
    def record_with_target(**target):
        return run_experiment(tmp_path / "run.h5", fast=True, overwrite=True, duration_s=0.2, target=target)

    with pytest.raises(InputError, match="'interval' is for counters"):
        record_with_target(interval="10 ms")
    assert not (tmp_path / "run.h5").exists()
    with record_with_target(frequency_mhz=600, sysroot=tmp_path, counters="cycles", interval="10 ms") as run:
        assert any("ignored sysroot, frequency_mhz, which the virtual" in note for note in run.rails().notes)
