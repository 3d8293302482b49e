"""Validating, packing and repacking valid and invalid job archives."""

import gzip
import subprocess
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from powermemo_gui import InputError
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.lab import archive
from powermemo_gui.lab.packing import pack_job
from powermemo_gui.lab.scenarios import list_replayed_logs
from powermemo_gui.mobility.scenario import Scenario
from tests.support.lab import build_tar_gz

START_ENTRY = ("start.sh", b"./app\n")


def create_entry(name, kind, **fields):
    member = tarfile.TarInfo(name)
    member.type = kind
    for key, value in fields.items():
        setattr(member, key, value)
    return member


def validate_bytes(directory, data):
    path = directory / "job.tar.gz"
    path.write_bytes(data)
    return archive.validate_archive(path)


def repack_and_extract(directory, path):
    """Repack the archive, extract it with the system's tar, and return each path's content."""
    archive.repack_archive(path, directory / "plain.tar", {})
    output_directory = directory / "unpacked"
    output_directory.mkdir()
    subprocess.run(["tar", "-xf", directory / "plain.tar", "-C", output_directory], check=True)
    return {
        str(child.relative_to(output_directory)): child.is_file() and child.read_bytes()
        for child in output_directory.rglob("*")
    }


@pytest.mark.parametrize("tar_format", ["gnu", "posix", "ustar"])
def test_gnu_tar_archive_is_repacked_without_loss(tmp_path, tar_format):
    files = {"start.sh": b"./bin/app\n", "bin/app": bytes(range(256)) * 999, f"{'d' * 90}/{'ü' * 40}": b""}
    for name, content in files.items():
        path = tmp_path / "job" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (tmp_path / "job/empty").mkdir()
    (tmp_path / "job/bin/app").chmod(0o6600)
    subprocess.run(
        ["tar", "-H", tar_format, "-czf", "job.tar.gz", "-C", "job", "."], cwd=tmp_path, check=True
    )
    assert archive.validate_archive(tmp_path / "job.tar.gz") == set(files)
    assert repack_and_extract(tmp_path, tmp_path / "job.tar.gz") == files | dict.fromkeys(
        ["bin", "d" * 90, "empty"], False
    )
    assert (tmp_path / "unpacked/bin/app").stat().st_mode & 0o7700 == 0o700


def test_start_script_line_endings_are_normalized_unless_binary(tmp_path):
    for name, original, expected in (
        ("text", b"\xef\xbb\xbf#!/bin/sh\r\n./app\r\n", b"#!/bin/sh\n./app\n"),
        ("binary", b"exit\n\xff\r\n", b"exit\n\xff\r\n"),
    ):
        directory = tmp_path / name
        directory.mkdir()
        validate_bytes(directory, build_tar_gz(("start.sh", original)))
        assert repack_and_extract(directory, directory / "job.tar.gz") == {"start.sh": expected}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (("../outside", b"x"), "leads out"),
        (("a/../../outside", b"x"), "leads out"),
        (("/tmp/outside", b"x"), "leads out"),
        (create_entry("harmless", tarfile.REGTYPE, pax_headers={"path": "../outside"}), "leads out"),
        (("..\\outside", b"x"), "plainer name"),
        (("line\nbreak", b"x"), "plainer name"),
        (("a/" * 200, b""), "plainer name"),
        (create_entry("soft", tarfile.SYMTYPE, linkname="start.sh"), "is a link"),
        (create_entry("hard", tarfile.LNKTYPE, linkname="start.sh"), "is a link"),
        (create_entry("disk", tarfile.BLKTYPE), "is a device"),
        (create_entry("terminal", tarfile.CHRTYPE), "is a device"),
        (create_entry("pipe", tarfile.FIFOTYPE), "is a device"),
        (create_entry("huge", tarfile.REGTYPE, size=archive.MAX_UNPACKED_BYTES), "over 500 MB"),
        (create_entry("wordy", tarfile.REGTYPE, pax_headers={"comment": "x" * 10**6}), "belongs to no file"),
        (("start.sh", bytes(10**6 + 1)), "over 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_forbidden_entry_is_rejected(tmp_path, extra, message):
    with pytest.raises(InputError, match=message):
        validate_bytes(tmp_path, build_tar_gz(START_ENTRY, extra))
    assert [child.name for child in tmp_path.iterdir()] == ["job.tar.gz"]


def test_entry_limit_is_5000(tmp_path):
    files = [START_ENTRY, *((str(number), b"") for number in range(4999))]
    assert len(validate_bytes(tmp_path, build_tar_gz(*files))) == 5000
    with pytest.raises(InputError, match="over 5,000 files"):
        validate_bytes(tmp_path, build_tar_gz(*files, ("last", b"")))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a whole .tar.gz"),
        (b"PK\3\4 a zip file", "not a whole .tar.gz"),
        (gzip.decompress(build_tar_gz(START_ENTRY)), "not a whole .tar.gz"),
        (gzip.compress(b"echo not a tar\n"), "not a whole .tar.gz"),
        (build_tar_gz(START_ENTRY)[:-4], "not a whole .tar.gz"),
        (build_tar_gz(START_ENTRY) + gzip.compress(bytes(10**7)), "belongs to no file"),
        (build_tar_gz(("job/start.sh", b"")), "at its root. It has job/start.sh"),
        (build_tar_gz(("Start.SH", b"")), "at its root. It has Start.SH"),
        (build_tar_gz(create_entry("start.sh", tarfile.DIRTYPE)), "no start.sh"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archive_is_rejected(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        validate_bytes(tmp_path, data)


@settings(max_examples=300)
@given(st.integers(0, 2560), st.binary(min_size=1, max_size=12))
def test_corrupt_tar_is_rejected_or_loses_no_file(tmp_path, offset, damage):
    tar_bytes = bytearray(gzip.decompress(build_tar_gz(START_ENTRY, ("data/one", b"1" * 600), ("two", b"2"))))
    tar_bytes[offset : offset + len(damage)] = damage
    try:
        names = validate_bytes(tmp_path, gzip.compress(tar_bytes))
    except InputError:
        return
    assert names == {"start.sh", "data/one", "two"}


def test_directory_packing_skips_git_and_rejects_symlinks(tmp_path):
    for name in ("start.sh", "data/input", ".git/config"):
        path = tmp_path / "job" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    path, spec = pack_job(tmp_path / "job", {"repeats": 2}, tmp_path)
    assert (archive.validate_archive(path), spec.name, spec.repeats) == ({"start.sh", "data/input"}, "job", 2)
    (tmp_path / "job/elsewhere").symlink_to(tmp_path / "job.tar.gz")
    with pytest.raises(InputError, match="elsewhere is a link"):
        pack_job(tmp_path / "job", {}, tmp_path)


def test_packed_experiment_includes_files_and_logs_but_no_host(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/walk.csv").write_text("time,signal\n0,-50\n1,-60\n2,-70\n")
    (tmp_path / "input.bin").write_bytes(b"\0\1")
    experiment = Experiment().changed(
        script="./app",
        files=[tmp_path / "input.bin"],
        scenario='replay "logs/walk.csv" # again\nwait 1',
        scenario_folder=tmp_path,
        target={"host": "local", "counters": "cycles", "frequency_mhz": 600},
    )
    path, spec = pack_job(experiment, {}, tmp_path)
    assert spec.target.get_explicit_settings() == {"counters": ("cycles",), "frequency_mhz": 600}
    assert set(repack_and_extract(tmp_path, path)) == {
        "start.sh",
        "input.bin",
        *list_replayed_logs(spec.scenario),
    }
    assert Scenario(spec.scenario, tmp_path / "unpacked").duration_s == 4
