import numpy as np
import pytest

from powermemo_gui import open_run
from powermemo_gui.core.streams import Block, Channel, Formula, Rail, Stream, Tap
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.envelope import compute_envelope
from powermemo_gui.runfile.writer import RunWriter

SAMPLE_COUNT = 3_000_000


@pytest.mark.parametrize("stamped", [False, True])
def test_envelope_matches_raw_samples_and_gaps_at_every_zoom(tmp_path, stamped):
    random = np.random.default_rng(3)
    raw = random.integers(-2000, 2000, SAMPLE_COUNT).astype(float)
    stream = Stream(
        "m",
        "m",
        "simulated",
        (Channel("p", "W", "<i2", (0, 1)),),
        *((None,) if stamped else (1.0,)),
        step_s=1.0 if stamped else None,
    )
    with RunWriter(
        tmp_path / "run.h5", RunDetails("x"), [stream], [Rail("r", "cpu", "m", Formula(Tap("p")))]
    ) as writer:
        for low, high in ((0, 700_001), (700_002, 1_000_000), (1_900_000, SAMPLE_COUNT)):
            times = (np.arange(low, high, dtype=float), np.ones(high - low)) if stamped else ()
            writer.append_samples("m", Block([raw[low:high].astype(np.int16)], low, *times))
        writer.finish(status="complete")
    raw[700_001] = np.nan
    raw[1_000_000:1_900_000] = np.nan
    with open_run(tmp_path / "run.h5") as run:
        for step in (1, 300, 1024, 5000, 40_000, 60_000) * 4:
            edges_s = random.integers(0, SAMPLE_COUNT - 50 * step + 1) + step * np.arange(51.0)
            cuts_s, statistics = compute_envelope(run.file.get_signal("r"), edges_s)
            assert (np.abs(cuts_s - edges_s) < step).all()
            parts = np.split(raw, np.rint(cuts_s).astype(int))[1:-1]
            assert statistics.integral == pytest.approx([np.nansum(part) for part in parts])
            assert statistics.measured_s == pytest.approx([np.isfinite(part).sum() for part in parts])
            for actual, extreme in ((statistics.minimum, np.fmin), (statistics.maximum, np.fmax)):
                np.testing.assert_array_equal(
                    actual, [extreme.reduce(part, initial=np.nan) for part in parts]
                )
