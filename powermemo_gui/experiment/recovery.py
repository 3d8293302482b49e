"""Recovery of a run whose host process died: its file, and the log that its target still holds."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from powermemo_gui.core.arrays import Array
from powermemo_gui.core.clocks import Probe
from powermemo_gui.core.errors import DeviceError
from powermemo_gui.devices.clock_probes import MAX_DRIFT
from powermemo_gui.devices.protocols import TargetUpdate, UserPrompt, merge_updates
from powermemo_gui.experiment.sequence.outcome import describe_script_failure
from powermemo_gui.runfile.details import RunDetails
from powermemo_gui.runfile.index import read_details
from powermemo_gui.runfile.recovery import is_sealed, reopen_run, seal_run
from powermemo_gui.target.board import Board
from powermemo_gui.target.deploy.daemon import Daemon
from powermemo_gui.target.deploy.remote_directory import RemoteDirectory
from powermemo_gui.target.protocol.log_poller import UNREACHABLE_MESSAGE
from powermemo_gui.target.protocol.log_source import LogSource
from powermemo_gui.target.sensors.meter import SensorReadings
from powermemo_gui.target.settings import TargetSettings

logger = logging.getLogger(__name__)

# A board's clock may be off by this much after a suspend. A rebooted host's is off by its previous uptime.
_MAX_CLOCK_OFFSET_NS = 3 * 10**9


def recover_run(path: Path, prompt: UserPrompt) -> str:
    """Seal the run file, fetch the rest of its log, and return a message that says what was done.

    Raises `DeviceError` if the target is unreachable. The file is sealed first, so it opens even then.
    """
    was_sealed = is_sealed(path)
    if not was_sealed:
        logger.info("Sealing %s", path)
        seal_run(path)
    retained = read_details(path).facts.get("target", {}).get("retained")
    if not retained:
        return f"{path} is whole already." if was_sealed else f"Recovered {path}."
    try:
        board = Board(TargetSettings.validate_fields(retained["settings"], path.name), prompt)
        with closing(board.shell):
            directory = RemoteDirectory(board, retained["folder"])
            if not directory.exists():
                return f"Recovered {path}. The target no longer holds the rest of its log."
            _fetch_remaining_log(path, directory, retained, prompt)
    except DeviceError as error:
        raise DeviceError(
            f"{path.name} opens, but the rest of its log is still on the target. {error}"
        ) from None
    return f"Recovered {path}, with the rest of the target's log."


def _fetch_remaining_log(
    path: Path, directory: RemoteDirectory, retained: dict[str, Any], prompt: UserPrompt
) -> None:
    logger.info("Fetching the rest of the log from %s", retained["folder"])
    clock = retained["clock"]
    updates: list[TargetUpdate] = []
    source = LogSource(Daemon(directory), clock, retained["boot"], updates.append)
    prompt.report_state("fetching the log")
    with reopen_run(path) as (run, writer):
        # The log is decoded from its start, since task identities depend on all earlier records.
        source.decode_segment(run.read_log(clock))
        source.finish_log()
        update = merge_updates(updates)
        stored_probes = run.read_probes(clock)
        probes = [(name, probe) for name, probe in update.probes if _is_same_host_clock(stored_probes, probe)]
        new_output = update.output[len(run.read_output_bytes()) :]
        writer.append_update(replace(update, probes=probes, output=new_output))
        if sensors := retained.get("sensors"):
            stream_index = [stream.clock for stream in run.streams].index(clock)
            writer.complete_samples(
                stream_index, SensorReadings.from_json(sensors).build_block(update.readings)
            )
        writer.fit_clocks()
        writer.update_details(**_build_recovered_details(run.details, update))
    seal_run(path)
    source.daemon.quit()


def _is_same_host_clock(stored_probes: Array, probe: Probe) -> bool:
    """Return whether `probe` continues `stored_probes`, which it does not after a host reboot."""
    if not len(stored_probes):
        return False
    last_probe = Probe(*stored_probes[-1].tolist())
    device_elapsed_ns = probe.device_ns - last_probe.device_ns
    host_elapsed_ns = probe.after_host_ns - last_probe.after_host_ns
    return abs(host_elapsed_ns - device_elapsed_ns) < _MAX_CLOCK_OFFSET_NS + device_elapsed_ns * MAX_DRIFT


def _build_recovered_details(details: RunDetails, update: TargetUpdate) -> dict[str, Any]:
    """Return the fields of `details` that change once the complete log is stored."""
    # The run file stores its errors only as text.
    stored_message = details.message.replace(UNREACHABLE_MESSAGE, "").strip()
    errors = [stored_message] if stored_message else []
    for error in (describe_script_failure(update.exit_status), update.error):
        if error and error not in stored_message:
            errors.append(error)
    target_metadata = dict(details.facts["target"])
    retained = target_metadata.pop("retained")
    if details.status == "interrupted":
        status = "interrupted"
    elif errors:
        status = "failed"
    else:
        status = "stopped" if retained.get("stopped") else "complete"
    return {
        "status": status,
        "message": " ".join(errors),
        "notes": tuple(dict.fromkeys([*details.notes, *update.notes])),
        # The stored span may end where the previously fetched part of the log ended.
        "span_s": None if update.readings else details.span_s,
        "facts": details.facts | {"target": target_metadata},
    }
