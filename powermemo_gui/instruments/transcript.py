"""The debug log of what is sent to an instrument, what it replies, and how long that takes."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

logger = logging.getLogger(__name__)

REDACTED = "[redacted]"
_MAX_PAYLOAD_LENGTH = 200


@dataclass
class Exchange:
    """One transcript line. The caller sets `reply` if the operation has one."""

    reply: object = None


class Transcript:
    """Logs the traffic of the instrument `name`. `secrets` are redacted, also where it echoes them."""

    def __init__(self, name: str, secrets: Sequence[str] = ()) -> None:
        self._name = name
        self._secrets = [secret for secret in secrets if secret]
        self._is_polling = False

    @contextmanager
    def log_exchange(self, operation: str, payload: object = None) -> Iterator[Exchange]:
        """Log one line when the block ends, with its duration and the type of any exception."""
        exchange = Exchange()
        start_s = time.perf_counter()
        try:
            yield exchange
        except Exception as error:
            # Only the type: a library's message may quote a part of a password.
            self._log_line(operation, payload, f" failed with {type(error).__name__}", start_s)
            raise
        if not self._is_polling:
            outcome = "" if exchange.reply is None else f" -> {self._format_payload(exchange.reply)}"
            self._log_line(operation, payload, outcome, start_s)

    @contextmanager
    def omit_polling(self) -> Iterator[None]:
        """Log only failures within the block, whose traffic repeats for each poll or block of samples."""
        was_polling = self._is_polling
        self._is_polling = True
        try:
            yield
        finally:
            self._is_polling = was_polling

    def redact_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text

    def _log_line(self, operation: str, payload: object, outcome: str, start_s: float) -> None:
        duration_ms = 1000 * (time.perf_counter() - start_s)
        request = operation if payload is None else f"{operation} {self._format_payload(payload)}"
        logger.debug("%s: %s%s (%.1f ms)", self._name, request, outcome, duration_ms)

    def _format_payload(self, payload: object) -> str:
        text = self.redact_secrets(str(payload))  # before truncation, which could split a secret
        if len(text) > _MAX_PAYLOAD_LENGTH:
            return f"{text[:_MAX_PAYLOAD_LENGTH]!r}... ({len(text)} characters)"
        return repr(text)
