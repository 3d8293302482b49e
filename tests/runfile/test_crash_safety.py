import json
import re
import shutil
import subprocess

import h5py
import numpy as np
import pytest

from powermemo_gui import InputError, PowerMemoError, open_run
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.devices.protocols import TargetUpdate, UserPrompt
from powermemo_gui.experiment.recovery import recover_run
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.store import AppendOnlyStore
from powermemo_gui.runfile.writer import RunWriter
from tests.support.manual import list_examples

STREAM = Stream("daq", "daq", "simulated", (Channel("p", "W", "<i2"),), 100)
RAIL = Rail("rail", "system", "daq", Formula(Tap("p")))
CODES = (np.arange(12_000) % 997 + 1).astype(np.int16)


def create_writer(path, **options):
    return RunWriter(path, RunDetails("test"), [STREAM], [RAIL], **options)


def read_with_h5py(path):
    with h5py.File(path, "r") as hdf:
        group = hdf.get("segments/streams/0/channel0")
        if not group:
            return CODES[:0]
        return np.concatenate([group[str(n)][()] for n in range(len(group) - 1)])[: group["rows"][()]]


def test_file_is_consistent_after_every_write(tmp_path, monkeypatch):
    path = tmp_path / "run.h5"
    copy = tmp_path / "copy.h5"
    committed_rows = [0]
    states = []
    write = AppendOnlyStore._write

    def write_and_check(store, offset, data):
        write(store, offset, data)
        shutil.copyfile(path, copy)
        stored_codes = read_with_h5py(copy)
        assert len(stored_codes) >= committed_rows[0]
        assert np.array_equal(stored_codes, CODES[: len(stored_codes)])
        with open_run(copy) as run:
            assert (run.rails().total_j or 0) == pytest.approx(stored_codes.sum() / 100)
            states.append(run.details.status)

    with create_writer(path) as writer:
        monkeypatch.setattr(AppendOnlyStore, "_write", write_and_check)
        for first in range(0, len(CODES), 1500):
            writer.append_samples("daq", Block([CODES[first : first + 1500]], first))
            committed_rows[0] = first + 1500
            writer.append_update(TargetUpdate(output=b"a line\n"))
        writer.finish(status="complete")
    assert len(states) > 100
    assert set(states[:-1]) == {"interrupted"} and states[-1] == "complete"


def test_recovery_of_interrupted_file_is_idempotent(tmp_path):
    path = tmp_path / "run.h5"
    with create_writer(path) as writer:
        writer.append_samples("daq", Block([CODES]))
        assert open_run(path).details.status == "recording"
        with pytest.raises(InputError, match="still being recorded"):
            recover_run(path, UserPrompt())
    assert [recover_run(path, UserPrompt()) for _ in "12"] == [
        f"Recovered {path}.",
        f"{path} is whole already.",
    ]
    assert open_run(path).details.status == "interrupted"
    with h5py.File(path) as hdf:
        assert np.array_equal(hdf["streams/0/channel0"][()], CODES)


def test_second_writer_is_rejected_even_with_overwrite(tmp_path):
    path = tmp_path / "run.h5"
    with create_writer(path) as writer:
        with pytest.raises(PowerMemoError, match="Another PowerMemo run"):
            create_writer(path, overwrite=True)
        writer.append_samples("daq", Block([CODES]))
    with pytest.raises(InputError, match="already exists"):
        create_writer(path)
    assert np.array_equal(read_with_h5py(path), CODES)


def test_finishing_copies_no_samples(tmp_path):
    path = tmp_path / "run.h5"
    with create_writer(path) as writer:
        writer.append_samples("daq", Block([np.ones(5_000_000, np.int16)]))
        size_before = path.stat().st_size
        writer.finish(status="complete")
    assert path.stat().st_size - size_before < 100_000


def test_h5dump_reads_the_samples(demo_path):
    command = ["h5dump", "-d", "/streams/0/channel0", "-s", "500000", "-c", "3", demo_path]
    dumped = re.search(r"\(500000\): (.*)", subprocess.check_output(command, text=True))[1]
    with h5py.File(demo_path) as hdf:
        assert [int(value) for value in dumped.split(",")] == hdf["streams/0/channel0"][
            500_000:500_003
        ].tolist()
        assert hdf["streams/0/channel0"].dtype == np.int16
        assert json.loads(hdf["details"][()])["source"] == "simulated"


def test_the_documented_h5py_recipe_gives_the_same_energy(demo_path, tmp_path, monkeypatch):
    shutil.copy(demo_path, tmp_path / "run.h5")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in list_examples("run-file.md", "python"):
        exec(code, names)
    assert names["energy_j"] == pytest.approx(open_run(demo_path).rails(0).column("energy_j")[0], rel=1e-12)
    assert np.array_equal(names["codes"], names["run"]["streams/0/channel0"][()])


def test_text_file_is_rejected(tmp_path):
    path = tmp_path / "bad.h5"
    path.write_text("time,power\n")
    with pytest.raises(InputError, match="not a run file"):
        open_run(path)


def test_truncated_file_is_rejected(tmp_path, demo_path):
    path = tmp_path / "bad.h5"
    path.write_bytes(demo_path.read_bytes()[:1_000_000])
    with pytest.raises(InputError, match="damaged or incomplete"):
        open_run(path)


def test_newer_format_version_is_rejected(tmp_path):
    path = tmp_path / "bad.h5"
    with h5py.File(path, "w") as hdf:
        hdf.attrs.update(format=np.bytes_("powermemo run"), format_version=99)
    with pytest.raises(InputError, match="Upgrade PowerMemo"):
        open_run(path)
