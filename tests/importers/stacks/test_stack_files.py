"""Folded stacks and the text of `perf script`."""

import gzip
import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from powermemo_gui import InputError
from powermemo_gui.core import text as text_files
from powermemo_gui.export.folded import format_folded_lines
from powermemo_gui.importers.sniffing import detect_file_kind
from powermemo_gui.importers.stacks.perf_script import read_perf_stacks
from powermemo_gui.importers.stacks.profiles import read_profile
from tests.support.stacks import get_self_weights, parse_call_tree

PERF = """\
# cmdline : /usr/bin/perf record -g
#
Web Content 2  41/42  [001] 7.000001:     300 cycles:ppp:
\tffffffff810d47be copy_user+0x1e ([kernel.kallsyms])
\tffffffffc0001000 [unknown] ([nvidia])
\t    7f81ee50c5d7 read+0x7 (/lib/libc-2.27.so)
\t    55a3cf3f7443 fill (inlined)
\t    55a3cf3f7443 std::map<int, int>::at(int const&) const+0x13 (/opt/my app/app (deleted))
\t    55a3cf3f7000 _ZN5codec6decodeEi (/opt/my app/app (deleted))

Web Content 2  41/42  [001] 7.000002:       1 page-faults:
\t    7f81ee50c5d7 memset (/lib/libc-2.27.so)

node  50/50  [000] 7.000003: PERF_RECORD_LOST lost 12
node  50/50  [000] 7.000004001:     500 cycles:ppp:
\t    3a0000001000 JS:*hot loop.js:1 (/tmp/perf-50.map)
  loop.js:1
\t    7f81ee500000 [unknown] (/lib/libm.so.6)
\t               0 [unknown] ([unknown])

node  50/50  [000] 7.000005:     100 cycles:ppp:

"""
PERF_STACKS = {
    "Web Content 2;codec::decode(int);std::map<int, int>::at(int const&) const;"
    "fill;read;[nvidia];copy_user": 300,
    "node;[unknown];[libm.so.6];JS:*hot loop.js:1": 500,
    "node": 100,
}
FOLDED = "main;parse;read 12\nmain;naïve name 2 1.5\nmain;parse;read 3\nmain;read_[k] 1e2\n"
FOLDED_STACKS = {"main;parse;read": 15, "main;naïve name 2": 1.5, "main;read": 100}


@pytest.fixture
def write_stack_file(tmp_path):
    def write(content):
        path = tmp_path / "stacks.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def format_folded(tree):
    return "".join(format_folded_lines(tree))


def test_perf_script(write_stack_file):
    stacks = read_perf_stacks(write_stack_file(PERF))
    assert get_self_weights(stacks.tree) == PERF_STACKS and (stacks.event, stacks.tree.unit) == (
        "cycles",
        "cycles",
    )
    assert stacks.time_ns.tolist() == [7_000_001_000, 7_000_004_001, 7_000_005_000]
    assert np.c_[stacks.pid, stacks.tid, stacks.cpu].tolist() == [[41, 42, 1], [50, 50, 0], [50, 50, 0]]
    assert [stacks.comms[item] for item in stacks.comm] == ["Web Content 2", "node", "node"]
    kinds = [[item.kind for item in stacks.tree.path(leaf)[1:]] for leaf in stacks.leaf]
    assert kinds == [["program"] * 3 + ["library", "kernel", "kernel"], ["unknown", "library", "unknown"], []]
    assert re.fullmatch(r"perf lost 12 .* also holds 1 of page-faults\.", " ".join(stacks.tree.notes))
    assert get_self_weights(read_profile(write_stack_file(PERF), event="page-faults")) == {
        "Web Content 2;memset": 1
    }
    assert read_profile(write_stack_file(PERF), unit="samples").total[0] == 3
    with pytest.raises(InputError, match="3 of cycles, 1 of page-faults"):
        read_profile(write_stack_file(PERF), event="instructions")


def test_samples_without_call_chains(write_stack_file):
    line = "             app  9 [002] 5.00000{}:    2000000 cpu-clock:      55a3cf3f7443 {} (/bin/app)\n"
    path = write_stack_file(line.format(1, "f+0x1") + line.format(2, "g") + line.format(3, "f"))
    tree = read_profile(path)
    assert (get_self_weights(tree), tree.unit) == ({"app;f": 0.004, "app;g": 0.002}, "s")
    assert detect_file_kind(path) == "stacks" and "perf record -g" in tree.notes[1]


@pytest.mark.parametrize(
    ("name", "count"), [("speedscope-forks", 561), ("speedscope-system-wide", 556), ("microsoft-sample", 102)]
)
def test_public_samples_match_reference_parser(samples, name, count):
    path = samples / f"stacks/{name}.perf-script.txt"
    stacks = read_perf_stacks(path)
    blocks = [block.splitlines() for block in path.read_text().strip().split("\n\n")]
    assert len(stacks.leaf) == len(blocks) == count and detect_file_kind(path) == "stacks"
    assert stacks.tree.total[0] == pytest.approx(count * 1001001e-9)
    for leaf, (heading, *lines) in zip(stacks.leaf, blocks, strict=True):
        comm, *frames = stacks.tree.path(leaf)
        assert comm.name == heading.split()[0]
        for frame, (_, symbol, module) in zip(frames[::-1], map(str.split, lines), strict=True):
            assert (frame.module or "[unknown]") == module[1:-1]
            assert symbol == "[unknown]" or frame.name == re.sub(r"^_Z\d(.*)v$", r"\1()", symbol)


@pytest.mark.parametrize(
    ("text", "stacks"), [(PERF, PERF_STACKS), (FOLDED, FOLDED_STACKS)], ids=["perf", "folded"]
)
@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\t", "    ").encode(),
        lambda text: f"\n\n{text.rstrip()}".encode(),
    ],
)
def test_stacks_are_independent_of_encoding(write_stack_file, text, stacks, encode):
    path = write_stack_file(encode(text))
    assert (detect_file_kind(path), get_self_weights(read_profile(path))) == ("stacks", stacks)


def test_stacks_are_independent_of_batch_boundaries(write_stack_file, monkeypatch):
    monkeypatch.setattr(text_files, "_HEAD_BYTES", 1500)
    monkeypatch.setattr(text_files, "_BATCH_BYTES", 2111)
    texts = [PERF.replace("fill", f"fill{index}") for index in range(40)]
    expected = Counter()
    for index in range(40):
        expected.update(
            {path.replace("fill", f"fill{index}"): weight for path, weight in PERF_STACKS.items()}
        )
    assert get_self_weights(read_profile(write_stack_file("".join(texts)))) == expected
    expected = {f"main;f{index % 50};g{index}": index + 1 for index in range(2000)}
    lines = "".join(f"{path} {weight}\n" for path, weight in expected.items())
    assert get_self_weights(read_profile(write_stack_file(lines))) == expected
    with pytest.raises(InputError, match="line 2001"):
        read_profile(write_stack_file(lines + "oops\n"))


def test_folded_stacks_keep_their_unit_and_source(write_stack_file):
    tree = parse_call_tree("app;main;f 0.25, app;main 1.5e-7, app;g -0.001", unit="J", source="simulated")
    assert (
        format_folded(tree)
        == "# unit=nJ source=simulated 0\napp;g -1000000\napp;main 150\napp;main;f 250000000\n"
    )
    round_tripped = read_profile(write_stack_file(format_folded(tree)), unit="samples")
    assert (round_tripped.unit, round_tripped.source, get_self_weights(round_tripped)) == (
        "J",
        "simulated",
        pytest.approx(get_self_weights(tree)),
    )
    plain, stated = (read_profile(write_stack_file(FOLDED), unit=unit) for unit in (None, "mWh"))
    assert (plain.unit, stated.unit, stated.total[0]) == ("", "J", pytest.approx(116.5 * 3.6))
    assert format_folded(plain) == "main;naïve name 2 1.5\nmain;parse;read 15\nmain;read_[k] 100\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no stacks"),
        ("a;b 1\na;c\n", "line 2: 'a;c'"),
        ("a;b nan\n", "line 1"),
        ("a;b 1,5\n", "line 1"),
        ("time,power\n0,1\n", "line 1"),
        ("a;b 1 2\na;c 3 4\n", "two counts"),
        (b"PERFILE2\0\0", "perf script -i"),
    ],
)
def test_invalid_file_is_rejected(write_stack_file, content, message):
    with pytest.raises(InputError, match=message):
        read_profile(write_stack_file(content))


def test_other_file_kinds_are_not_detected_as_stacks(write_stack_file):
    switch = "sh 5 [000] 1.000001: sched:sched_switch: prev_comm=sh prev_pid=5\n"
    switch += "\tffffffff81000000 schedule ([kernel.kallsyms])\n\n"
    assert detect_file_kind(write_stack_file(PERF + switch)) == "activity"
    assert get_self_weights(read_profile(write_stack_file(switch))) == {"sh;schedule": 1}
    assert (
        detect_file_kind(write_stack_file("time; power\n0; 1\n1; 2\n"))
        == detect_file_kind(write_stack_file("0 1\n1 2\n2 3\n"))
        == "power"
    )


@pytest.mark.parametrize("text", [PERF, FOLDED], ids=["perf", "folded"])
def test_corrupt_file_gives_a_tree_or_input_error(write_stack_file, text):
    random = np.random.default_rng(0)
    accepted_count = 0
    for _ in range(150):
        data = bytearray(text.encode())
        for offset in random.integers(len(data), size=random.integers(1, 12)):
            data[offset : offset + random.integers(9)] = random.choice(
                [b"\n", b"\t", b" ", b":", b"9" * 30, b"\xff", b"(", b""]
            )
        with suppress(InputError):
            assert np.isfinite(read_profile(write_stack_file(bytes(data))).total).all()
            accepted_count += 1
    assert accepted_count > 10
