"""Runs on real kernels, through the product's own run sequence."""

import time
from dataclasses import replace

import numpy as np

from powermemo_gui import open_run
from powermemo_gui.core.clocks import HOST
from powermemo_gui.core.records import SpanKind
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.devices.meter import Meter
from powermemo_gui.devices.protocols import get_meter_rails
from powermemo_gui.experiment.config.bench import load_bench
from powermemo_gui.experiment.config.experiment import Experiment
from powermemo_gui.experiment.events import OutputReceived, RunObserver, RunProgress
from powermemo_gui.experiment.sequence.runner import run_sequence


class OneWattMeter(Meter):
    """A meter that always reads 1 W, so that every joule is a second of the host's clock."""

    label = "1 W"
    rails = (Rail("Board", "system", "meter", Formula(Tap("power"))),)

    def open(self):
        self._origin_ns = time.perf_counter_ns()
        return Stream("meter", HOST, "simulated", (Channel("power", "W"),), 10_000, origin_ns=self._origin_ns)

    def start(self):
        self._next_index = self._get_current_index()
        self._end_index = None

    def read(self):
        first_index = self._next_index
        self._next_index = self._end_index or self._get_current_index()
        return (
            [Block([np.ones(self._next_index - first_index)], first_index)]
            if self._next_index > first_index
            else []
        )

    def stop(self):
        self._end_index = self._get_current_index()

    def close(self):
        pass

    def _get_current_index(self):
        return (time.perf_counter_ns() - self._origin_ns) // 100_000


class ScriptedObserver(RunObserver):
    """Records events and answers prompts.

    Calls `callbacks[word]` when the script first prints `word` or the run enters that phase, and stops
    the run if the callback returns True.
    """

    needs_live_tables = True

    def __init__(self, secrets=(), trusts=False, **callbacks):
        self.events = []
        self.questions = []
        self.output = ""
        self.phase = ""
        self._callbacks = callbacks
        self._secrets = list(secrets)
        self._trusts = trusts
        self.stopped_s = None

    def emit_event(self, event):
        self.events.append(event)
        if isinstance(event, RunProgress):
            self.phase = event.phase
        if isinstance(event, OutputReceived):
            self.output += event.text
        for word in [word for word in self._callbacks if word in self.output or word == self.phase]:
            if self._callbacks.pop(word)() is True:
                self.stopped_s = time.monotonic()

    def confirm(self, question):
        self.questions.append(question)
        return self._trusts

    def request_password(self, prompt):
        self.questions.append(prompt)
        return self._secrets.pop(0) if self._secrets else None

    def is_stop_requested(self):
        return self.stopped_s is not None


def record_run(directory, target, script, observer=None, metered=True, **settings):
    """Run `script` on `target` and return the opened run. With `metered`, the meter reads 1 W."""
    experiment = Experiment().changed(target=target, script=script, **{"sync": False} | settings)
    rig = load_bench(None, experiment.target).build_devices()
    if metered:
        rig = replace(rig, meters=[OneWattMeter()], resolve_rails=get_meter_rails)
    path = directory / f"run-{len(list(directory.glob('*.h5')))}.h5"
    run_sequence(experiment, rig, path, observer or ScriptedObserver(), {})
    return open_run(path)


def get_spans_s(run, kind, boot=0):
    """Return the start and end, in run time, of each span of that `SpanKind` name. Shape: (spans, 2)."""
    activity = run.file.read_activity()[boot]
    spans = activity.get_spans(SpanKind[kind])
    transform = run.file.clock_graph.get_transform(activity.boot.clock)
    return np.column_stack([transform.timestamps_to_run_time(spans[side]) for side in ("start_ns", "end_ns")])


def get_switch_in_times_s(run, tid):
    """Return the run times at which thread `tid` was switched in."""
    activity = run.file.read_activity()[0]
    switches = activity.switches
    task = activity.tasks["task"][activity.tasks["tid"] == tid][-1]
    switch_ins = switches[(switches["next"] == task) & (switches["prev"] != task)]
    return run.file.clock_graph.get_transform(activity.boot.clock).timestamps_to_run_time(
        switch_ins["time_ns"]
    )


def get_marker_times_s(run, name):
    """Return the run times at which block `name` begins."""
    activity = run.file.read_activity()[0]
    markers = activity.markers[activity.markers["name"] == activity.names.index(name)]
    return run.file.clock_graph.get_transform(activity.boot.clock).timestamps_to_run_time(markers["time_ns"])
