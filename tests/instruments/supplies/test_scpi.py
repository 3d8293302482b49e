"""The supply, power cycles and hooks: real PyVISA against a fake E3648A."""

import termios
import time
from contextlib import closing

import pytest

from powermemo_gui import InputError, PowerMemoError
from powermemo_gui.devices.protocols import UserPrompt
from powermemo_gui.experiment.bench_tools.checks import check_instruments
from powermemo_gui.experiment.bench_tools.manual_control import control_supply
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.instruments.supplies.scpi import SupplySettings
from tests.fakes.scpi import FakeSupply, ScpiCommandError
from tests.support.benches import make_ni_bench, record_on_bench, write_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import powermemo


def make_supply_bench(fake, **overrides):
    return {
        "supply": {"address": fake.address, "max_voltage_v": 12.5, "max_current_a": 2, "off_s": 0.2}
        | overrides
    }


@pytest.mark.parametrize("serial", [False, True])
def test_connecting_changes_no_output_setting(serve, serial):
    fake = serve(FakeSupply(), pty=serial)
    checks = check_instruments(Bench.from_fields(make_supply_bench(fake, voltage_v=3.3), None), UserPrompt())
    assert checks.rows == (("Supply", "ok", "On: 5.000 V, 0.250 A; set to 5 V and at most 1 A"),)
    time.sleep(0.1)
    writes = {command for command in fake.received_commands if not command.endswith("?")}
    assert writes == {"INST:NSEL 1", *["SYST:REM", "SYST:LOC"] * serial}
    if serial:
        _, _, control, _, speed, _, _ = termios.tcgetattr(fake.terminal)
        assert control & termios.CSTOPB and speed == termios.B9600


def test_levels_apply_to_selected_output_within_limits(tmp_path, serve):
    fake = serve(FakeSupply(on=False))
    path = write_bench(tmp_path, make_supply_bench(fake, output=2))
    result = powermemo("bench", "supply", path, "on", "--voltage", "12", "--current-limit", "0.5")
    assert result.stdout == "On: 10.000 V, 0.500 A, at its current limit; set to 12 V and at most 0.5 A\n"
    assert [output["VOLT"] for output in fake.outputs.values()] == [5, 12] and fake.outputs["2"][
        "range"
    ] == "P20V"
    command_count = len(fake.received_commands)
    assert "allows 0 to 12.5 V" in powermemo("bench", "supply", path, "--voltage", "13", status=2).stderr
    assert len(fake.received_commands) == command_count


def test_output_stays_off_if_front_panel_level_exceeds_limit(serve):
    fake = serve(FakeSupply(on=False, volts=8))
    with pytest.raises(InputError, match="not switched on at 8 V"):
        control_supply(Bench.from_fields(make_supply_bench(fake, max_voltage_v=5.5), None), "on")
    assert (
        not fake.on
        and control_supply(
            Bench.from_fields(make_supply_bench(fake, max_voltage_v=5.5, voltage_v=5), None), "on"
        ).on
    )


def test_hooks_and_power_cycle_run_in_order_without_storing_hook_text(tmp_path, serve, card):
    card()
    log = tmp_path / "order"

    def switched(on):
        time.sleep(0.1)
        log.write_text(log.read_text() + f"{'on' if on else 'off'}\n")

    hooks = {name: f"echo {name} >> order # hunter2" for name in ("prepare", "boot")}
    hooks["restore"] = 'echo restore >> order; echo "$POWERMEMO_RUN"'
    bench = (
        make_ni_bench()
        | make_supply_bench(serve(FakeSupply(switched=switched)), voltage_v=3.3)
        | {"hooks": hooks}
    )
    powermemo("doctor", "--bench", write_bench(tmp_path, bench))
    assert not log.exists()
    run = record_on_bench(
        tmp_path, bench, observer := ScriptedObserver(), duration_s=0.1, power_cycle="before"
    )
    assert log.read_text().split() == ["prepare", "off", "boot", "on", "restore"]
    assert observer.output == f"{run.file.path}\n" and run.details.facts["supply"]["voltage_v"] == 3.3
    assert b"hunter2" not in run.file.path.read_bytes()


def test_opening_run_file_executes_no_stored_script(tmp_path):
    from powermemo_gui.runfile.details import RunDetails
    from powermemo_gui.runfile.writer import RunWriter

    with RunWriter(path := tmp_path / "theirs.h5", RunDetails("theirs")) as writer:
        writer.put_document(
            "bench.toml",
            "[hooks]\n"
            + "".join(f'{hook} = "touch {tmp_path}/ran"\n' for hook in ("prepare", "boot", "restore")),
        )
        writer.put_document("run.sh", f"touch {tmp_path}/ran")
        writer.update_details()
    for command in (["report", path], ["report", path, "--details"], ["recover", path]):
        powermemo(*command)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("hook", "message"), [("echo no image; exit 3", "exit status 3"), ("sleep 60", "over 0.5 s")]
)
def test_failed_prepare_hook_aborts_run_and_runs_restore(tmp_path, card, hook, message):
    card()
    with pytest.raises(PowerMemoError, match=f"prepare hook .*{message}"):
        record_on_bench(
            tmp_path,
            make_ni_bench() | {"hooks": {"prepare": hook, "restore": "touch restored", "timeout_s": 0.5}},
            duration_s=1,
        )
    assert (tmp_path / "restored").exists() and not list(tmp_path.glob("*.h5"))


def test_power_cycle_without_target_has_no_boot_phase(tmp_path, serve, card, timing_tolerance):
    card()
    bench = make_ni_bench() | make_supply_bench(serve(FakeSupply()))
    run = record_on_bench(tmp_path, bench, duration_s=0.5, pre_roll_s=0.2, power_cycle="during")
    phases = run.table("phases")
    assert phases.column("phase") == ["pre-roll", "after power-on"]
    with timing_tolerance():
        assert phases.column("duration_s") == pytest.approx([0.2, 0.6], abs=0.12)


def test_stop_during_a_power_cycle_leaves_the_supply_on(tmp_path, serve, card):
    card()
    fake = serve(FakeSupply())
    bench = make_ni_bench() | make_supply_bench(fake)
    stopper = ScriptedObserver(**{"pre-roll": lambda: not fake.on})
    assert (
        record_on_bench(
            tmp_path, bench, stopper, duration_s=9, pre_roll_s=9, power_cycle="during"
        ).details.status
        == "stopped"
    )
    assert fake.on


def test_fixed_rail_voltage_must_match_supply(tmp_path, serve, card):
    card()
    bench = make_ni_bench({"role": "system", "voltage": 5}) | make_supply_bench(
        fake := serve(FakeSupply()), voltage_v=1.8
    )
    with pytest.raises(InputError, match=r"fixed 5 V, but the supply gives 1.8 V"):
        record_on_bench(tmp_path, bench, duration_s=1)
    assert fake.outputs["1"]["VOLT"] == 5


def test_power_cycle_requires_supply(tmp_path, card):
    with pytest.raises(InputError, match="needs a supply"):
        record_on_bench(tmp_path, make_ni_bench(), duration_s=1, power_cycle="before")


def test_single_output_supply_reports_current_limiting(serve):
    """An E3640A has no INSTrument commands, and no summary register for each output."""

    def refuse(*_):
        raise ScpiCommandError('-113,"Undefined header"')

    fake = serve(FakeSupply(load_ohms=1))
    fake.commands = {r"STAT:QUES:COND\?": lambda: 1, r".*INST.*": refuse} | fake.commands
    settings = SupplySettings(address=fake.address, max_voltage_v=5, max_current_a=1)
    with closing(settings.build_supply_config().supply) as supply:
        assert supply.read_state().limited
