"""The benches: each one's equipment, and the worker that serves it."""

import threading
import time

from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.records import BenchInfo, LabBench
from powermemo_gui.lab.server.accounts import Accounts
from powermemo_gui.lab.server.database import Database


class BenchRegistry:
    """A bench is offline once its worker has sent no heartbeat for `heartbeat_timeout_s`."""

    def __init__(self, database: Database, accounts: Accounts, heartbeat_timeout_s: float) -> None:
        self._database = database
        self._accounts = accounts
        self._heartbeat_timeout_s = heartbeat_timeout_s
        self._last_heartbeats: dict[str, tuple[str, float]] = {}
        self._lock = threading.Lock()

    def list_benches(self) -> list[LabBench]:
        """Return the benches: online before offline, and then real before virtual."""
        return sorted(
            map(self._load_bench, self._accounts.list_bench_names()),
            key=lambda bench: (not bench.online, bench.virtual),
        )

    def select_bench(self, name: str) -> LabBench:
        """Return the bench `name`, or for a blank name the only real bench, or else the only bench.

        Raises Refused unless exactly one matches.
        """
        benches = self.list_benches()
        if name.strip():
            matches = [bench for bench in benches if bench.name.lower() == name.strip().lower()]
        else:
            matches = [bench for bench in benches if not bench.virtual] or benches
        if len(matches) == 1:
            return matches[0]
        problem = f"There is no bench {name!r:.60}." if name else "The job names no bench."
        raise RequestRefusedError(
            f"{problem} Choose from: {', '.join(bench.name for bench in benches) or 'none yet'}."
        )

    def record_heartbeat(self, name: str, worker_id: str) -> None:
        """Record a heartbeat. Raises Refused if another worker serves the bench."""
        with self._lock:
            if self._get_live_worker(name) not in (None, worker_id):
                raise RequestRefusedError(
                    f"Another worker serves the bench '{name}'. Stop it and wait "
                    f"{self._heartbeat_timeout_s:g} s, or give this bench a name and a token of its own.",
                    409,
                )
            self._last_heartbeats[name] = worker_id, time.monotonic()

    def unregister_worker(self, name: str, worker_id: str) -> None:
        with self._lock:
            if self._get_live_worker(name) == worker_id:
                del self._last_heartbeats[name]

    def update_info(self, name: str, info: BenchInfo) -> None:
        """Store the bench's description. An unreachable board keeps its last known one."""
        stored_info = self._load_info(name)
        info = info.model_copy(update={"board": info.board or (None if info.virtual else stored_info.board)})
        if info != stored_info:
            self._database.execute_query(
                "UPDATE accounts SET bench_info = ? WHERE name = ?", info.model_dump_json(), name
            )

    def _get_live_worker(self, name: str) -> str | None:
        worker_id, last_heartbeat_s = self._last_heartbeats.get(name, (None, 0.0))
        return worker_id if time.monotonic() - last_heartbeat_s < self._heartbeat_timeout_s else None

    def is_online(self, name: str) -> bool:
        return self._get_live_worker(name) is not None

    def _load_info(self, name: str) -> BenchInfo:
        text = self._database.query_scalar("SELECT bench_info FROM accounts WHERE name = ?", name)
        return BenchInfo.model_validate_json(text)

    def _load_bench(self, name: str) -> LabBench:
        running, queued = (
            self._database.query_scalar(
                "SELECT count(*) FROM jobs WHERE state = ? AND bench = ?", state, name
            )
            for state in ("running", "queued")
        )
        fields = dict(self._load_info(name))
        return LabBench(**fields, name=name, online=self.is_online(name), running=running > 0, queued=queued)
