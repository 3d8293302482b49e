"""Users and benches, their tokens, and browsers' sessions. Only digests of the secrets are stored."""

import hashlib
import logging
import re
import secrets
import time
from dataclasses import dataclass
from typing import Literal

from powermemo_gui.core.table import Column, Table
from powermemo_gui.lab.link import RequestRefusedError
from powermemo_gui.lab.server.database import Database, get_utc_timestamp

logger = logging.getLogger(__name__)


Role = Literal["user", "admin", "bench"]
SESSION_LIFETIME_S = 14 * 86_400
_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
_COLUMNS = (
    Column("token", "Token", int),
    Column("name", "Name", str),
    Column("role", "Role", str),
    Column("created", "Created", str),
)
_SELECT_TOKEN_HOLDERS = "SELECT name, role FROM accounts JOIN tokens ON account = name"


@dataclass(frozen=True)
class LabAccount:
    name: str
    role: Role


def hash_secret(secret: str) -> str:
    """Return the SHA-256 of `secret`. A fast hash is safe, because every secret has 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ephemeral_accounts: dict[str, LabAccount] = {}

    def issue_first_admin_token(self) -> str | None:
        """Return a new admin token if the lab has no user yet, or else None."""
        if self._database.query_scalar("SELECT count(*) FROM accounts WHERE role != 'bench'"):
            return None
        return self.issue("admin", "admin")

    def issue(self, name: str, role: Role) -> str:
        """Return a new token. Raises Refused if `name` is invalid, or its account has another role."""
        token = f"pm_{secrets.token_urlsafe(32)}"
        with self._database.transaction():
            self._database.insert_row(
                "INSERT INTO tokens (account, digest, created) VALUES (?, ?, ?)",
                *(self._get_or_create_account(name, role).name, hash_secret(token), get_utc_timestamp()),
            )
        logger.info("Issued a token to %s (%s)", name, role)
        return token

    def issue_ephemeral_token(self, bench: str) -> str:
        """Return a token for a worker that the server starts. It expires with this process."""
        token = secrets.token_urlsafe(32)
        self._ephemeral_accounts[hash_secret(token)] = self._get_or_create_account(bench, "bench")
        return token

    def revoke_token(self, number: int) -> None:
        """Delete the token `number` and its sessions. Raises Refused if there is no such token."""
        with self._database.transaction():
            if not self._database.execute_query("SELECT id FROM tokens WHERE id = ?", number):
                raise RequestRefusedError(
                    f"There is no token {number}. 'powermemo lab tokens' lists them.", 404
                )
            self._database.execute_query("DELETE FROM tokens WHERE id = ?", number)

    def list_tokens(self) -> Table:
        rows = self._database.execute_query(
            "SELECT id, name, role, created FROM tokens JOIN accounts ON account = name ORDER BY role, name"
        )
        return Table("tokens", _COLUMNS, tuple(map(tuple, rows)))

    def list_bench_names(self) -> list[str]:
        """Return the names of the benches that have a token."""
        stored_names = (
            row["name"]
            for row in self._database.execute_query(f"{_SELECT_TOKEN_HOLDERS} WHERE role = 'bench'")
        )
        return sorted(
            {*stored_names, *(account.name for account in self._ephemeral_accounts.values())}, key=str.lower
        )

    def find_by_token(self, token: str) -> LabAccount | None:
        digest = hash_secret(token.strip())
        rows = self._database.execute_query(f"{_SELECT_TOKEN_HOLDERS} WHERE digest = ?", digest)
        return LabAccount(*rows[0]) if rows else self._ephemeral_accounts.get(digest)

    def log_in(self, token: str) -> str | None:
        """Return a new session's secret, or None if `token` is not a user's. Revoking the token ends it."""
        account = self.find_by_token(token)
        if not account or account.role == "bench":
            return None
        session = secrets.token_urlsafe(32)
        self._database.execute_query("DELETE FROM sessions WHERE expires < ?", time.time())
        self._database.insert_row(
            "INSERT INTO sessions SELECT ?, id, ? FROM tokens WHERE digest = ?",
            *(hash_secret(session), time.time() + SESSION_LIFETIME_S, hash_secret(token.strip())),
        )
        return session

    def log_out(self, session: str) -> None:
        self._database.execute_query("DELETE FROM sessions WHERE digest = ?", hash_secret(session))

    def find_by_session(self, session: str) -> LabAccount | None:
        rows = self._database.execute_query(
            f"{_SELECT_TOKEN_HOLDERS} JOIN sessions ON token = id WHERE sessions.digest = ? AND expires > ?",
            *(hash_secret(session), time.time()),
        )
        return LabAccount(*rows[0]) if rows else None

    def _get_or_create_account(self, name: str, role: Role) -> LabAccount:
        if not _NAME_PATTERN.fullmatch(name):
            raise RequestRefusedError(
                f"{name!r:.60} cannot be a name. Use up to 40 letters, digits, dots and dashes."
            )
        self._database.execute_query("INSERT OR IGNORE INTO accounts (name, role) VALUES (?, ?)", name, role)
        account = LabAccount(
            *self._database.execute_query("SELECT name, role FROM accounts WHERE name = ?", name)[0]
        )
        if account.role != role:
            raise RequestRefusedError(
                f"'{account.name}' already has the role {account.role}. Choose that, or another name."
            )
        return account
