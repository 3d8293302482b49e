"""Import: 1 M lines of ftrace text, from the text to a finished run file."""

import re

from powermemo_gui import import_run
from tests.benchmarks.inputs import generate_switches
from tests.benchmarks.timing import print_result, print_verdict, time_calls
from tests.support.command import powermemo
from tests.support.runs import IDLE, format_switch

SWITCH_PATTERN = re.compile(
    r"^\s*(.*?)-(\d+)\s+\[(\d+)\] \S+\s+([\d.]+): sched_switch: prev_comm=(.*) prev_pid=(\d+) prev_prio=\d+ "
    r"prev_state=(\S+) ==> next_comm=(.*) next_pid=(\d+)",
    re.MULTILINE,
)


def write_log(path, line_count):
    def describe_task(task_index):
        return IDLE if task_index < 0 else (f"worker-{task_index}", 1000 + task_index)

    with path.open("w") as file:
        for time_ns, cpu, previous_task, next_task in generate_switches(
            line_count, line_count / 10_000
        ).tolist():
            print(
                format_switch(
                    1000 + time_ns / 1e9, cpu, describe_task(previous_task), describe_task(next_task)
                ),
                file=file,
            )


def count_with_regex(path):
    return len(SWITCH_PATTERN.findall(path.read_text()))


def import_with_powermemo(path):
    with import_run(path.with_suffix(".h5"), activity=path, overwrite=True) as run:
        return run.file.arrays["activity/0/switches"].row_count


def run_import_command(path):
    powermemo("import", "--activity", path, "-o", path.with_suffix(".h5"), "--force")


def main(directory):
    path = directory / "trace.txt"
    write_log(path, 1_000_000)
    peer = time_calls(count_with_regex, path, repeats=3)
    powermemo_timing = time_calls(import_with_powermemo, path)
    assert peer.result == powermemo_timing.result == 1_000_000
    print_result("one re.findall", peer)
    print_result("Python API", powermemo_timing)
    print_verdict("speed against the peer", peer.median_s / powermemo_timing.median_s, 2)
    print_result("powermemo import, with its table", time_calls(run_import_command, path, repeats=3))
    write_log(path, 10_000)
    print_result("10 k lines: Python API", time_calls(import_with_powermemo, path))
    print_result("10 k lines: powermemo import", time_calls(run_import_command, path, repeats=3))
