"""The debug transcript of instrument traffic: complete, timed, bounded, and free of passwords."""

import logging
import re
from contextlib import closing

import numpy as np
import pytest

from powermemo_gui.core.errors import DeviceError
from powermemo_gui.experiment.bench_tools.manual_control import control_attenuators
from powermemo_gui.experiment.config.bench import Bench
from powermemo_gui.instruments.link import VisaConnectionSettings, VisaLink, build_resource_name
from powermemo_gui.instruments.transcript import REDACTED, Transcript
from tests.fakes import attenuators
from tests.fakes.scpi import FakeMultimeter
from tests.support.benches import record_on_bench

PASSWORD = "hunter2-password"


@pytest.fixture(autouse=True)
def enable_debug_logging(caplog):
    caplog.set_level(logging.DEBUG, logger="powermemo_gui")


def set_attenuation(attenuation_db, **settings):
    return control_attenuators(Bench.from_fields({"attenuators": {"ap": settings}}, None), attenuation_db)


def test_commands_and_replies_are_logged_with_durations(serve, caplog):
    fake = serve(attenuators.create_j7211())
    set_attenuation(31, driver="visa", preset="keysight-j7211", address=fake.address)
    assert re.search(r"SOCKET: write 'ATT 031' \(\d+\.\d ms\)", caplog.text)
    assert re.search(r"SOCKET: read -> '31' \(\d+\.\d ms\)", caplog.text)
    levels = {record.levelno for record in caplog.records if record.name.endswith(".transcript")}
    assert levels == {logging.DEBUG}


def test_usb_reports_are_logged(monkeypatch, caplog):
    bus = attenuators.FakeHidBus("111")
    monkeypatch.setattr("hid.enumerate", bus.enumerate)
    monkeypatch.setattr("hid.device", bus.device)
    set_attenuation(12.75, driver="mini-circuits", address="usb")
    assert "HID report '13 0c 03 01' -> '13'" in caplog.text


def test_mini_circuits_password_is_redacted(serve, caplog):
    fake = serve(attenuators.create_mini_circuits("RCDAT-6000-90"))
    fake.responses[f"PWD={PASSWORD};"] = "1\r\n"
    set_attenuation(5, driver="mini-circuits", address=fake.address, password=PASSWORD)
    assert f"write 'PWD={REDACTED};'" in caplog.text
    assert PASSWORD not in caplog.text


def test_echoed_login_password_is_redacted(serve, caplog):
    fake = serve(attenuators.create_adaura())
    fake.responses[PASSWORD] = f"{PASSWORD}\r\nWelcome\r\n"
    set_attenuation(5, driver="visa", preset="adaura", address=fake.address, user="admin", password=PASSWORD)
    assert f"Password: {REDACTED}" in caplog.text
    assert PASSWORD not in caplog.text


def test_timeout_is_logged_and_error_message_omits_echoed_password(serve, caplog):
    fake = serve(attenuators.FakeAttenuator({PASSWORD: f"{PASSWORD}\n"}))
    name = build_resource_name(fake.address, 0)
    link = VisaLink("The attenuator", name, VisaConnectionSettings(timeout_s=1), [PASSWORD], PASSWORD)
    with closing(link), pytest.raises(DeviceError) as raised:
        link.read_matching_line("Welcome")
    assert "read failed with VisaIOError" in caplog.text
    assert REDACTED in str(raised.value)
    assert PASSWORD not in caplog.text + str(raised.value)


def test_sample_blocks_are_not_logged(tmp_path, serve, caplog):
    fake = serve(FakeMultimeter(np.sin))
    bench = {
        "meters": {"dmm": {"driver": "multimeter", "address": fake.address}},
        "rails": {"Board": {"role": "system", "current": "input", "shunt_ohms": 2, "voltage": 3.3}},
    }
    record_on_bench(tmp_path, bench, duration_s=0.3)
    assert fake.removed_count > 0
    assert "write 'SAMP:SOUR TIM'" in caplog.text
    assert "DATA:REM?" not in caplog.text
    assert "STAT:QUES:COND?" not in caplog.text


def test_failure_during_polling_is_logged(caplog):
    transcript = Transcript("meter")
    with pytest.raises(TimeoutError), transcript.omit_polling(), transcript.log_exchange("read"):
        raise TimeoutError
    assert "meter: read failed with TimeoutError" in caplog.text


def test_long_payload_is_truncated_after_redaction(caplog):
    with Transcript("meter", [PASSWORD]).log_exchange("write", "x" * 195 + PASSWORD + "x" * 5000):
        pass
    (message,) = caplog.messages
    assert len(message) < 300
    assert PASSWORD[:5] not in message
