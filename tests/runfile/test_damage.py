"""Corrupt run files raise InputError, and never crash or hang the reader."""

import shutil
from random import Random

import h5py
import numpy as np
import pytest

from powermemo_gui import InputError, open_run, run_experiment
from powermemo_gui.runfile import layout
from tests.support.command import run_in_subprocess


@pytest.fixture(scope="module")
def small_run_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("small")
    (directory / "bench.toml").write_text("[virtual]\nrate_hz = 1000")
    run_experiment(
        directory / "run.h5",
        fast=True,
        bench=directory / "bench.toml",
        script="camera",
        duration_s=0.3,
        sync=False,
    )
    return directory / "run.h5"


def make_virtual_layout(other):
    view = h5py.VirtualLayout((1,), "S8")
    view[:] = h5py.VirtualSource(str(other), "secret", (1,))
    return view


@pytest.mark.parametrize("name", ["documents/run.sh", "details", "segments/output", "anything"])
@pytest.mark.parametrize(
    "link",
    [
        lambda hdf, name, other: hdf.__setitem__(name, h5py.ExternalLink(str(other), "secret")),
        lambda hdf, name, other: hdf.create_dataset(name, (1,), "S8", external=[(str(other), 0, 8)]),
        lambda hdf, name, other: hdf.create_virtual_dataset(name, make_virtual_layout(other)),
    ],
    ids=["link", "external storage", "view"],
)
def test_external_reference_is_rejected(tmp_path, small_run_path, name, link):
    other = tmp_path / "other.h5"
    with h5py.File(other, "w") as hdf:
        hdf["secret"] = np.array([b"password"])
    path = shutil.copy(small_run_path, tmp_path)
    with h5py.File(path, "r+") as hdf:
        hdf.pop(name, None)
        link(hdf, name, other)
    with pytest.raises(InputError, match="other than itself"):
        open_run(path)


@pytest.mark.parametrize("text", ["[" * 100_000, "{}", "[]", '{"streams": 1}'], ids=range(4))
@pytest.mark.parametrize("name", [layout.DETAILS, layout.CONTENTS, "documents/bookmarks.json"])
def test_malformed_document_is_rejected(tmp_path, small_run_path, name, text):
    path = shutil.copy(small_run_path, tmp_path)
    with h5py.File(path, "r+") as hdf:
        hdf.pop(name, None)
        hdf[name] = np.bytes_(f"[{text}]" if "bookmarks" in name else text)
    with pytest.raises(InputError, match="damaged"):
        open_run(path)


def test_heap_that_would_hang_hdf5_is_rejected(tmp_path, small_run_path):
    data = bytearray(small_run_path.read_bytes())
    first_object = data.index(b"GCOL") + 16
    data[first_object : first_object + 16] = bytes(16)
    path = tmp_path / "run.h5"
    path.write_bytes(data)
    # In a process of its own, since no timeout could end such a loop in this one.
    assert "is damaged" in run_in_subprocess("report", path, status=2, timeout=60).stderr


def test_corrupt_virtual_dataset_is_rejected_before_decoding(tmp_path, small_run_path):
    data = bytearray(small_run_path.read_bytes())
    data[data.index(b"\0", data.index(b"\0/segments/") + 1) + 17] = 200  # its number of dimensions
    path = tmp_path / "run.h5"
    path.write_bytes(data)
    assert "fails its checksum" in run_in_subprocess("report", path, status=2).stderr


def test_random_corruption_gives_tables_or_input_error(tmp_path, small_run_path, rounds=150):
    random = Random(3)
    data = small_run_path.read_bytes()
    rejected_count = 0
    with open_run(small_run_path) as run:
        parts = [
            part
            for name, array in run.file.arrays.items()
            if "activity" in name
            for part in array.locate_rows(0, array.row_count)
        ]
    nonzero_offsets = np.flatnonzero(np.frombuffer(data, np.uint8))
    for _ in range(rounds):
        corrupted = bytearray(data)
        for _ in range(random.choice([1, 3, 30])):
            offset, _, rows = random.choice(parts)
            byte_index = random.choice(
                [offset + random.randrange(4 * rows), int(random.choice(nonzero_offsets))]
            )
            corrupted[byte_index] = random.randrange(256)
        path = tmp_path / "run.h5"
        path.unlink(missing_ok=True)
        path.write_bytes(corrupted)
        try:
            with open_run(path) as run:
                assert all(run.table(name).columns for name in ("processes", "blocks", "wakeups"))
        except InputError:
            rejected_count += 1
    assert rounds / 10 < rejected_count < rounds
