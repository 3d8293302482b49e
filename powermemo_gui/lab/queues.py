"""A Huey queue for each bench. A message is JSON, and holds a job's number and nothing else."""

import logging
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

import redis
from huey import RedisHuey, SqliteHuey
from huey.consumer import Consumer
from huey.serializer import JSONSerializer

from powermemo_gui.core.errors import InputError

logger = logging.getLogger(__name__)


QUEUE_ERRORS = (redis.RedisError, sqlite3.OperationalError)
Broker = Path | str
_POLL_INTERVAL_S = 0.05
_REDIS_TIMEOUT_S = 3

# Otherwise Huey prints twenty tracebacks a second while Redis is unreachable.
logging.getLogger("huey").addHandler(logging.NullHandler())
logging.getLogger("huey").propagate = False


class _Consumer(Consumer):  # type: ignore[misc]
    def _set_signal_handlers(self) -> None:
        """Install none: the worker's own handlers end a run cleanly."""


class JobQueue:
    """`broker` is an SQLite file or a Redis URL. A consumer calls `handle_job` with each job's number."""

    def __init__(
        self, broker: Broker, lab_id: str, bench: str, handle_job: Callable[[int], object] = lambda _: None
    ) -> None:
        name = f"powermemo.{lab_id}.{bench}"
        options = {"serializer": JSONSerializer(), "results": False}
        if isinstance(broker, Path):
            self._huey = SqliteHuey(name, filename=str(broker), strict_fifo=True, **options)
        else:
            self._huey = RedisHuey(name, connection_pool=_create_pool(broker), clean_name=False, **options)

        # Huey's messages carry this function's name.
        def job(number: object) -> None:
            if type(number) is int and number > 0:
                handle_job(number)

        self.put: Callable[[int], object] = self._huey.task()(job)

    def get_pending_numbers(self) -> set[int]:
        """Return the numbers of the queued jobs."""
        return {task.args[0] for task in self._huey.pending() if task.args and type(task.args[0]) is int}

    def replace_jobs(self, numbers: list[int]) -> None:
        """Replace the queue's content with `numbers`."""
        self._huey.storage.flush_queue()
        for number in numbers:
            self.put(number)

    def is_reachable(self) -> bool:
        try:
            return self._huey.pending_count() >= 0
        except QUEUE_ERRORS as error:
            logger.debug("The queue is unreachable: %s", error)
            return False

    def create_consumer(self) -> Any:
        """Return a single-threaded Huey consumer that has not been started."""
        delays = {"initial_delay": _POLL_INTERVAL_S, "max_delay": _POLL_INTERVAL_S}
        return _Consumer(self._huey, workers=1, worker_type="thread", periodic=False, **delays)


def check_redis(url: str) -> None:
    """Raise InputError unless the Redis server at `url` responds."""
    try:
        redis.Redis(connection_pool=_create_pool(url)).ping()
    except redis.RedisError as error:
        raise InputError(f"Redis cannot be used ({error}). Check its URL, and that it runs.") from None


def _create_pool(url: str) -> redis.ConnectionPool:
    try:
        return redis.ConnectionPool.from_url(
            url, socket_timeout=_REDIS_TIMEOUT_S, socket_connect_timeout=_REDIS_TIMEOUT_S
        )
    except ValueError:
        raise InputError(
            "Write the Redis URL like redis://:PASSWORD@HOST:6379/0, or rediss:// for TLS."
        ) from None
