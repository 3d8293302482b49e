"""Recording: 4 channels x 50 M int16 samples in blocks of 100 k, summaries included."""

import pyjls

from powermemo_gui.core.streams import Block
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.writer import RunWriter
from tests.benchmarks.inputs import RAILS, build_daq_stream, generate_adc_codes
from tests.benchmarks.timing import print_result, print_verdict, time_calls

SAMPLE_COUNT = 50_000_000
BLOCK = generate_adc_codes(100_000)


def write_with_powermemo(path):
    with RunWriter(path, RunDetails("benchmark"), [build_daq_stream(1e6)], RAILS, overwrite=True) as writer:
        for first in range(0, SAMPLE_COUNT, BLOCK.shape[1]):
            writer.append_samples("daq", Block(list(BLOCK), first))
        writer.finish(status="complete")


def write_with_pyjls(path):
    path.unlink(missing_ok=True)
    with pyjls.Writer(str(path)) as writer:
        writer.source_def(1, name="daq", vendor="", model="", version="", serial_number="")
        for signal_id in range(1, 5):
            writer.signal_def(
                signal_id, 1, data_type=pyjls.DataType.I16, sample_rate=1_000_000, name=f"ai{signal_id}"
            )
        for first in range(0, SAMPLE_COUNT, BLOCK.shape[1]):
            for signal_id, samples in enumerate(BLOCK, 1):
                writer.fsr(signal_id, first, samples)


def main(directory):
    pyjls_timing = time_calls(write_with_pyjls, directory / "run.jls", repeats=3)
    powermemo_timing = time_calls(write_with_powermemo, directory / "run.h5", repeats=3)
    for name, timing in (("pyjls", pyjls_timing), ("PowerMemo", powermemo_timing)):
        print_result(name, f"{timing}, {4 * SAMPLE_COUNT / timing.median_s / 1e6:.0f} MS/s")
    print_verdict("speed against the peer", pyjls_timing.median_s / powermemo_timing.median_s, 2)
