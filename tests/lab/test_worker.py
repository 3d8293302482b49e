"""The worker's contracts with the run sequence, which otherwise only a real board exercises."""

from unittest import mock

from powermemo_gui.devices.protocols import Hook, Target
from powermemo_gui.experiment.events import OutputReceived, RunProgress
from powermemo_gui.experiment.sequence.hooks import Hooks
from powermemo_gui.lab.spec import JobSpec
from powermemo_gui.lab.worker.bench import _UnpackingTarget, load_shared_bench
from powermemo_gui.lab.worker.connection import RunnerConnection
from powermemo_gui.lab.worker.job_observer import JobObserver
from powermemo_gui.lab.worker.spool import SpooledJob


def test_target_proxy_overrides_only_protocol_methods():
    # After a rename in the protocol alone, the proxy would forward the call and skip its boot ID check.
    (method_name,) = (name for name in vars(_UnpackingTarget) if not name.startswith("_"))
    assert hasattr(Target, method_name)


def test_hook_output_is_not_stored_with_the_job(tmp_path, capsys):
    job = SpooledJob(tmp_path)
    connection = mock.create_autospec(RunnerConnection, instance=True)
    connection.poll_stop_reason.return_value = None
    observer = JobObserver(connection, job, JobSpec(), load_shared_bench(None), is_timed=True)
    observer.emit_event(RunProgress("workload", 0, None))
    observer.emit_event(OutputReceived("script output"))
    Hooks({"boot": Hook("echo hook-secret", tmp_path, 60)}, observer, "board", tmp_path).run("boot")
    assert job.output_path.read_text() == "script output"
    assert "hook-secret" in capsys.readouterr().out
