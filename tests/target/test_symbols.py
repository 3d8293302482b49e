"""Symbols of other processors' programs, against binutils."""

import subprocess
import sys

import numpy as np
import pytest

from powermemo_gui.target.symbols.tables import Elf, SymbolTable

SOURCE = """
__attribute__((noinline)) static int first(volatile int n) { return n * 3 + 1; }
int second(int n) { return first(n) + first(n + 1); }
void _start(void) { second(1); }
void __start(void) { second(2); }
"""
TARGETS = "thumb-linux-musleabi", "aarch64-linux-musl", "mips-linux-musleabi", "x86-linux-musl"


@pytest.mark.parametrize("target", TARGETS)
def test_lookup_covers_first_to_last_byte_of_function(tmp_path, target):
    (tmp_path / "a.c").write_text(SOURCE)
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-nostdlib", "-fno-sanitize=all", "-g"]
    subprocess.run([*zig, "-o", "a", "a.c"], cwd=tmp_path, check=True)
    listing = subprocess.run(["readelf", "-sW", tmp_path / "a"], capture_output=True, text=True).stdout
    rows = [row for row in map(str.split, listing.splitlines()) if row[-1:] in (["first"], ["second"])]
    symbols = Elf((tmp_path / "a").read_bytes()).read_symbols()
    assert len(rows) == 2
    for _, value, size, *_, name in rows:
        start = int(value, 16) & ~int(target.startswith("thumb"))
        names = symbols.look_up_names(
            np.array([start - 1, start, start + int(size) - 1, start + int(size)], np.uint64)
        )
        assert [resolved_name == name for resolved_name in names] == [False, True, True, False]


def test_hidden_kernel_addresses_give_no_names():
    addresses = np.array([0xFFFFFFFF81000010, 5], np.uint64)
    listing = b"ffffffff81000000 T a\nffffffff81000010 t b.isra.0\t[mod]\nffffffff81000010 D data\n"
    assert SymbolTable.from_kallsyms(listing).look_up_names(addresses) == ["b", None]
    assert SymbolTable.from_kallsyms(b"0000000000000000 T a\n").look_up_names(addresses) == [None, None]


def test_unloaded_module_address_gives_no_name():
    listing = b"ffffffffc0002f00 t last\t[a]\nffffffffc0000000 t first\t[a]\nffffffffc0009000 t next\t[b]\n"
    addresses = np.array([0xFFFFFFFFC0002000, 0xFFFFFFFFC0002FFF, 0xFFFFFFFFC0004010], np.uint64)
    assert SymbolTable.from_kallsyms(listing).look_up_names(addresses) == ["first", "last", None]
    assert SymbolTable.from_kallsyms(b"").look_up_names(addresses) == [None] * 3
