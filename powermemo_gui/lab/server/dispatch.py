"""Keeping the queues consistent with the database."""

import logging
import threading

from powermemo_gui.lab.queues import QUEUE_ERRORS, Broker, JobQueue

logger = logging.getLogger(__name__)


class JobDispatcher:
    """Enqueues jobs. Huey drops a message once read, and Redis may lose all. Duplicates are harmless."""

    def __init__(self, broker: Broker, lab_id: str) -> None:
        self._broker = broker
        self._lab_id = lab_id
        self._queues: dict[str, JobQueue] = {}
        self._previously_missing: set[int] = set()
        self.lock = threading.RLock()

    def enqueue_job(self, bench: str, number: int) -> None:
        try:
            with self.lock:
                self._get_queue(bench).put(number)
        except QUEUE_ERRORS as error:  # `repair_queues` enqueues it later
            logger.warning("Cannot enqueue job %d for %s: %s", number, bench, error)

    def repair_queues(self, queued: dict[str, list[int]]) -> None:
        """Rebuild a queue from which a job is missing in two consecutive calls.

        A job that is missing once may be in the middle of a worker's claim.
        """
        newly_missing: set[int] = set()
        with self.lock:
            for bench, numbers in queued.items():
                missing = set(numbers) - self._get_queue(bench).get_pending_numbers()
                if missing & self._previously_missing:
                    logger.warning("Rebuilding the queue of %s, which lost jobs %s", bench, sorted(missing))
                    self._get_queue(bench).replace_jobs(numbers)
                else:
                    newly_missing |= missing
        self._previously_missing = newly_missing

    def _get_queue(self, bench: str) -> JobQueue:
        if bench not in self._queues:
            self._queues[bench] = JobQueue(self._broker, self._lab_id, bench)
        return self._queues[bench]
