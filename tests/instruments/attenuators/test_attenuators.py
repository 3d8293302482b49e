"""Attenuators: real PyVISA against fakes on a socket or a pty, and a fake USB HID bus."""

import time

import pytest

from powermemo_gui import InputError, PowerMemoError
from powermemo_gui.experiment.bench_tools.manual_control import control_attenuators
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.experiment.config.drivers import find_devices
from powermemo_gui.experiment.events import Attenuation
from tests.fakes import attenuators as fakes
from tests.support.benches import make_ni_bench, record_on_bench, write_bench
from tests.support.boards import ScriptedObserver
from tests.support.command import powermemo

CUSTOM = {
    "set_command": "A{channel}={db:05.1f}",
    "set_reply": "OK",
    "get_command": "A{channel}?",
    "get_reply": "A{channel} {db}",
}


def make_bench(fake, **settings):
    return Bench.from_fields(
        {"attenuators": {"ap": {"driver": "visa", "address": fake.address} | settings}}, None
    )


def make_custom_attenuator():
    return fakes.FakeAttenuator({"A<c>=<db>": "OK\r", r"A<c>\?": "A{c} {db}\r"}, 0.5)


@pytest.mark.parametrize(
    ("make", "settings", "sent", "applied_db"),
    [
        (fakes.create_j7211, {"preset": "keysight-j7211"}, ["ATT 031"], 31),
        (fakes.create_weinschel, {"preset": "Weinschel", "channels": [1, 2]}, ["ATTN 1 32", "ATTN 2 32"], 32),
        (
            fakes.create_weinschel_8310,
            {"preset": "weinschel-8310", "channels": 2, "max_db": 62, "step_db": 2},
            ["CHAN 2", "ATTN 32"],
            32,
        ),
        (fakes.create_jfw, {"preset": "JFW", "max_db": 127, "channels": 3}, ["SA 3 31"], 31),
        (
            fakes.create_adaura,
            {"preset": "adaura", "user": "admin", "password": "123456", "channels": [2, 4]},
            ["set 4 31.25"],
            31.25,
        ),
        (
            make_custom_attenuator,
            {"preset": "custom", "max_db": 60, "step_db": 0.5, "terminator": "CR"} | CUSTOM,
            ["A1=031.5"],
            31.5,
        ),
        (
            lambda: fakes.create_mini_circuits("RCDAT-6000-90"),
            {"driver": "mini-circuits", "password": "secret"},
            ["PWD=secret;", ":SETATT=31.25"],
            31.25,
        ),
        (
            lambda: fakes.create_mini_circuits("RC4DAT-6G-95"),
            {"driver": "mini-circuits", "channels": [3, 4]},
            [":CHAN:4:SETATT:31.25"],
            31.25,
        ),
    ],
)
def test_setting_is_rounded_verified_and_range_checked(serve, make, settings, sent, applied_db):
    fake = serve(make())
    attenuator = make_bench(fake, **settings).build_attenuators()["ap"]
    assert attenuator.read_attenuation_db() == 10
    assert attenuator.set_attenuation(31.3) == applied_db and set(sent) <= set(fake.received_commands)
    assert [channel for channel, db in fake.db.items() if db == applied_db] == list(attenuator.channels)
    command_count = sum(
        command != "status" for command in fake.received_commands
    )  # an Adaura's last may still be on its way
    assert attenuator.set_attenuation(applied_db + 0.01) == applied_db
    for invalid_db in (-1, 130, float("nan")):
        with pytest.raises(InputError, match="Choose from 0 to"):
            attenuator.set_attenuation(invalid_db)
    assert (
        sum(command != "status" for command in fake.received_commands) == command_count
        and attenuator.set_attenuation(0) == 0
    )
    attenuator.close()


def test_serial_adaura_commands_have_no_terminator(serve):
    fake = serve(fakes.create_adaura(serial=True), pty=True)
    assert control_attenuators(make_bench(fake, preset="adaura", channels=[1, 2]), 12.6) == {"ap": 12.5}
    # One status reply covers both channels, so the second may still be on its way.
    assert fake.received_commands[:3] == ["set 1 12.5", "set 2 12.5", "status"]


@pytest.mark.parametrize(("coarser_db", "applied_db"), [(0.25, 90.25), (1, None)])
def test_coarser_step_is_accepted_only_within_tolerance(serve, coarser_db, applied_db):
    fake = serve(fakes.create_adaura())
    fake.step_db = coarser_db
    bench = make_bench(fake, preset="adaura", step_db=0.05)
    if applied_db:
        assert control_attenuators(bench, 90.45) == {"ap": applied_db}
    else:
        with pytest.raises(PowerMemoError, match=r"set to 90\.45 dB but stands at 90 dB"):
            control_attenuators(bench, 90.45)


def test_read_back_mismatch_raises(serve):
    fake = serve(fakes.create_j7211())
    fake.max_db = 100  # a J7211C
    with pytest.raises(PowerMemoError, match="set to 110 dB but stands at 100 dB"):
        control_attenuators(make_bench(fake, preset="keysight-j7211"), 110)


def test_late_reply_is_discarded_after_timeout(serve):
    fake = serve(fakes.create_j7211())
    attenuator = make_bench(fake, preset="keysight-j7211").build_attenuators()["ap"]
    reply = fake.reply
    fake.reply = lambda line: (answer := reply(line), time.sleep(3.3)) and answer
    with pytest.raises(PowerMemoError, match="did not answer within 3 s"):
        attenuator.read_attenuation_db()
    fake.reply = reply
    assert attenuator.set_attenuation(20) == 20  # and not the value that came late
    attenuator.close()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "custom"}, "needs set_command and get_command and max_db and step_db"),
        ({"preset": "jfw"}, "needs max_db"),
        ({"preset": "keysight-j7211", "channels": [2]}, "no {channel}"),
        ({"preset": "adaura", "set_command": "set {db.real}"}, "only {db} and {channel}"),
        ({"preset": "adaura", "get_reply": "({db}"}, "not a regular expression"),
        ({"preset": "epa-400"}, "'custom'"),
    ],
)
def test_invalid_templates_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        Bench.from_fields({"attenuators": {"ap": {"driver": "visa", "address": "GPIB::1"} | settings}}, None)


def test_mini_circuits_on_usb(monkeypatch):
    bus = fakes.FakeHidBus("111", "222")
    monkeypatch.setattr("hid.enumerate", bus.enumerate)
    monkeypatch.setattr("hid.device", bus.device)

    def attenuate(attenuation_db, **settings):
        return control_attenuators(
            Bench.from_fields({"attenuators": {"ap": {"driver": "mini-circuits"} | settings}}, None),
            attenuation_db,
        )

    assert attenuate(12.8, address="USB:222", channels=[2, 3]) == {"ap": 12.75}
    assert bus.quarter_db_steps == {"111": [0] * 4, "222": [0, 51, 51, 0]}
    assert find_devices().column("value") == ["usb:111", "usb:222"]
    for settings, message in (
        ({"address": "usb"}, "one of: usb:111, usb:222"),
        ({"address": "usb:111", "channels": 5}, "no channel 5"),
    ):
        with pytest.raises(PowerMemoError, match=message):
            attenuate(1, **settings)


def test_run_on_shared_connection_stores_applied_values_without_password(tmp_path, serve, card):
    card()
    fake = serve(fakes.create_mini_circuits("RC4DAT-6G-95"))
    observer = ScriptedObserver()
    unit = {"driver": "mini-circuits", "address": fake.address, "password": "secret"}
    bench = make_ni_bench() | {
        "attenuators": {"near": unit, "far": unit | {"channels": [3, 4]}},
        "resting_attenuation_db": 5,
    }
    commands = [[Attenuation("far", 40.1)], [Attenuation("far", 400)]]
    observer.take_commands = lambda: commands.pop(0) if commands else ()
    run = record_on_bench(tmp_path, bench, observer, duration_s=0.5)
    steps = run.file.read_attenuation()
    names = [run.file.contents["attenuators"][index] for index in steps["attenuator"]]
    assert list(zip(names, steps["attenuation_db"], strict=True)) == [
        ("near", 5),
        ("far", 5),
        ("far", 40),
        ("far", 5),
    ]
    assert (run.details.status, fake.connections, fake.db) == ("complete", 1, {1: 5, 2: 10, 3: 5, 4: 5})
    assert b"secret" not in run.file.path.read_bytes()
    bench["attenuators"]["far"]["channels"] = [1, 2]
    with pytest.raises(InputError, match="Two attenuators are channel 1"):
        record_on_bench(tmp_path, bench, duration_s=1)


def test_manual_setting_persists_during_run(tmp_path, serve, card):
    card()
    bench = make_ni_bench() | {
        "attenuators": {
            "ap": {
                "driver": "visa",
                "preset": "keysight-j7211",
                "address": serve(fakes.create_j7211()).address,
            }
        }
    }
    assert powermemo("bench", "attenuate", write_bench(tmp_path, bench), "44.4").stdout == "ap: 44 dB\n"
    assert record_on_bench(tmp_path, bench, duration_s=0.1).file.read_attenuation()[
        "attenuation_db"
    ].tolist() == [44]
