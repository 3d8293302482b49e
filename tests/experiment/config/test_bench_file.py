"""Loading, editing and saving bench files."""

import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from powermemo_gui import InputError
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.bench_draft import BenchDraft
from powermemo_gui.experiment.config.bench_file import save_bench
from tests.support.benches import write_bench

COMMENTED_BENCH = """# Rack 2. Ask before rewiring.
target = "root@board"  # the blue one

[meters.daq]  # under the desk
driver = "NI-DAQ"
inputs.ai0 = { range_v = 0.2 }  # the shunt

[rails.CPU]
# Measured with four wires.
shunt_ohms = 0.1002  # not 0.1
role = "CPU"
current = "Dev1/ai0"
voltage = 5
"""


def test_save_preserves_comments_and_concurrent_edits(tmp_path):
    path = tmp_path / "bench.toml"
    path.write_text(COMMENTED_BENCH)
    draft = BenchDraft(path)
    draft.set_field(("rails", "CPU"), "shunt_ohms", 0.05)
    draft.set_field(("meters", "daq", "inputs", "ai0"), "range_v", 0.5)
    draft.set_field((), "name", "Rack 2")
    draft.rename_part(("rails", "CPU"), 'SoC "core"')
    draft.add_part("hooks", {"prepare": "flash 'C:\\image'"})
    path.write_text(COMMENTED_BENCH.replace("voltage = 5", "voltage = 3.3"))
    draft.save(path)
    assert re.findall("#.*", path.read_text()) == re.findall("#.*", COMMENTED_BENCH)
    bench = load_bench(path)
    rail = bench.rails['SoC "core"']
    assert (bench.name, rail.shunt_ohms, rail.voltage, bench.meters["daq"].inputs["ai0"].range_v) == (
        "Rack 2",
        0.05,
        3.3,
        0.5,
    )
    assert (bench.hooks.prepare, draft.is_modified) == ("flash 'C:\\image'", False)


NAMES = st.sampled_from(["a", "b", "c d", "driver"])
TABLES = st.recursive(
    st.dictionaries(NAMES, st.integers(0, 2) | st.sampled_from(["x", 'y"\\'])),
    lambda inner: st.dictionaries(NAMES, inner | st.integers(0, 2)),
    max_leaves=6,
)


def flatten_table(table, prefix=()):
    values = {}
    for key, value in table.items():
        if isinstance(value, dict):
            values |= flatten_table(value, (*prefix, key))
        else:
            values[*prefix, key] = value
    return values


@given(before=TABLES, after=TABLES)
def test_arbitrary_changes_round_trip(tmp_path, before, after):
    path = write_bench(tmp_path, before)
    save_bench(path, before, after, path)
    assert flatten_table(tomllib.loads(path.read_text())) == flatten_table(after)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[meters.a]\ndriver = "ppk"',
            r"bench.toml: \[meters.a\]: there is no driver 'ppk'. Choose from: nidaq",
        ),
        ('[meters]\ndriver = "nidaq"', r"like \[meters.one\]"),
        ('[[meters]]\ndriver = "nidaq"', r"like \[meters.one\]"),
        ('[meters.a]\ndriver = "nidaq"\nrate = 5', "Did you mean 'rate_hz'"),
        (
            '[meters.a]\ndriver = "nidaq"\ninputs.ai0.range = 5',
            "'inputs.ai0.range' is not a setting. Did you mean 'range_v'",
        ),
        ('[meters.a]\ndriver = "nidaq"', "No rail uses the meter 'a'"),
        ('[virtual]\n[meters.a]\ndriver = "sensors"', "either virtual or real"),
        ('[supply]\naddress = "COM1"', "'supply.max_voltage_v' is missing"),
        ('name = "empty"', "no meter and no target"),
    ],
)
def test_invalid_bench_error_names_the_setting(tmp_path, text, message):
    path = tmp_path / "bench.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        load_bench(path).build_devices()
