"""Temperature, frequency and voltage beside the counters, from stand-in files on this computer."""

from functools import partial

import pytest

from powermemo_gui.target import linux
from powermemo_gui.target.deploy.counter_options import build_counter_options
from tests.support.boards import record_run

pytestmark = pytest.mark.usefixtures("local_target")

FILES = {
    "class/thermal/thermal_zone0": {"type": "cpu-thermal", "temp": 41500},
    "class/thermal/thermal_zone1": {"type": "gpu-thermal", "temp": 70000},
    "devices/system/cpu/cpufreq/policy0": {"related_cpus": "0 1 ", "scaling_cur_freq": 1200000},
    "class/regulator/regulator.3": {"name": "vdd_arm", "microvolts": 1050000},
    "class/regulator/regulator.4": {"name": "vdd_mem", "microvolts": 1200000},
    "class/regulator/regulator.5": {"name": "vdd_cpu_unreadable"},
    "class/hwmon/hwmon0": {"name": "ina3221", "in1_label": "VDD_CPU", "in1_input": 900},
}


def test_cpu_gauges_are_discovered_and_sampled(privileged, tmp_path, monkeypatch):
    for directory, files in FILES.items():
        (tmp_path / directory).mkdir(parents=True)
        for name, value in files.items():
            (tmp_path / directory / name).write_text(f"{value}\n")
    monkeypatch.setattr(
        linux, build_counter_options.__name__, partial(build_counter_options, sysfs=str(tmp_path))
    )
    script = f"sleep 0.4; echo 52000 1<> {tmp_path}/class/thermal/thermal_zone0/temp; sleep 0.4"
    run = record_run(tmp_path, {"host": "local", "counters": "page-faults"}, script)
    first_and_last = {
        (gauge.kind.name, gauge.name): gauge.value[[0, -1]].tolist() for gauge in run.context.counters.gauges
    }
    assert first_and_last == {
        ("TEMPERATURE", "cpu-thermal"): pytest.approx([41.5, 52]),
        ("FREQUENCY", "0,1"): pytest.approx([1.2e9] * 2),
        ("VOLTAGE", "vdd_arm"): pytest.approx([1.05] * 2),
        ("VOLTAGE", "VDD_CPU"): pytest.approx([0.9] * 2),
    }
