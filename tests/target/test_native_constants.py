"""The host's record kinds against the C headers, as the C compiler evaluates them."""

import re
import subprocess
from pathlib import Path

import pytest

from powermemo_gui.core.records import PowerKind
from powermemo_gui.target.protocol.chunks import ChunkKind
from powermemo_gui.target.protocol.slots import RecordKind

CLIENT_HEADER = Path(__file__).parents[2] / "target_daemon" / "client.h"
HOST_NAMES = {"RESUMED_BY": "RESUME"}  # C enumerators share one namespace, which has PMEMO_RESUME already


def list_enumerators(enum_name):
    source = subprocess.check_output(["cc", "-E", "-P", CLIENT_HEADER], text=True)
    body = re.search(rf"enum {enum_name} \{{(.*?)\}}", source, re.DOTALL)[1]
    return re.findall(r"[A-Z][A-Z_]+", body)


def evaluate_constants(names, build_directory):
    statements = "".join(f'printf("%d\\n", {name});' for name in names)
    source = f'#include "{CLIENT_HEADER}"\nint main(void) {{ {statements} }}'
    program = build_directory / "constants"
    subprocess.run(["cc", "-x", "c", "-", "-o", program], input=source, text=True, check=True)
    return [int(line) for line in subprocess.check_output([program]).split()]


@pytest.mark.parametrize(
    ("enum_name", "prefix", "host_enum"),
    [
        ("pmemo_kind", "PMEMO_", RecordKind),
        ("pmemo_power", "PMEMO_", PowerKind),
        ("chunk_kind", "CHUNK_", ChunkKind),
    ],
)
def test_host_enum_has_the_names_and_values_of_the_c_enum(enum_name, prefix, host_enum, tmp_path):
    enumerators = list_enumerators(enum_name)
    values = evaluate_constants(enumerators, tmp_path)
    names = [enumerator.removeprefix(prefix) for enumerator in enumerators]
    expected = {HOST_NAMES.get(name, name): value for name, value in zip(names, values, strict=True)}

    assert {member.name: member.value for member in host_enum} == expected
