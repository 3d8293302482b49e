from types import SimpleNamespace

import pytest

from powermemo_gui.target.protocol import log_poller
from powermemo_gui.target.protocol.log_source import LogSource
from powermemo_gui.target.settings import TargetSettings
from powermemo_gui.target.transport.shell import LinkLost
from tests.support.boards import ScriptedObserver


@pytest.mark.parametrize(
    ("bytes_per_attempt", "expected_errors"), [(1000, []), (0, [log_poller.UNREACHABLE_MESSAGE])]
)
def test_final_fetch_times_out_only_without_progress(monkeypatch, bytes_per_attempt, expected_errors):
    """Each attempt takes longer than the link timeout, and the first three lose the link."""
    source = SimpleNamespace(fetched_bytes=0, finished=False, termination_cause=None)
    attempts = []
    updates = []

    def finish():
        attempts.append(None)
        source.fetched_bytes += bytes_per_attempt
        source.finished = len(attempts) > 3
        if not source.finished:
            raise LinkLost("The link dropped.")

    # The name comes from the real method, so that the stub follows it.
    setattr(source, LogSource.finish_log.__name__, finish)
    clock = SimpleNamespace(monotonic=lambda: 700 * len(attempts), sleep=lambda _: None)
    monkeypatch.setattr(log_poller, "time", clock)
    poller = log_poller.LogPoller(TargetSettings(patience_s=600), [source], updates.append, None)
    poller.finish_log(ScriptedObserver())
    assert [update.error for update in updates] == expected_errors
    assert source.finished == (not expected_errors)
