"""The console's users, and the tokens and sessions that stand for them. Only hashes are stored."""

import hashlib
import re
import secrets
import sqlite3
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from spanward.errors import InputError
from spanward_cloud.database.audit import Audit

SHORTEST_PASSWORD = 10
_hasher = PasswordHasher()


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMINISTRATOR = "administrator"

    def includes(self, other: Role) -> bool:
        return [*Role].index(self) >= [*Role].index(other)


class User(NamedTuple):
    name: str
    role: Role


class Accounts:
    """Writes join the caller's transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._audit = Audit(connection)

    def are_required(self) -> bool:
        """Whether everyone has to log in. That is so for good once there has been a user."""
        return bool(self._execute("SELECT 1 FROM users UNION ALL SELECT 1 FROM had_users").fetchone())

    def get(self, name: str) -> User | None:
        return next((user for user in self.users() if user.name.lower() == name.lower()), None)

    def users(self) -> list[User]:
        return [User(name, Role(role)) for name, role in self._execute("SELECT name, role FROM users ORDER BY name")]

    def set(self, user: User, password: str, now_ns: int, who: str) -> None:
        """Add or replace a user. Whoever knew the old password may have had a session or a token, so those end."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", user.name):
            raise InputError("a user's name is up to 64 letters, digits, '_', '.', '@' or '-'")
        if not SHORTEST_PASSWORD <= len(password) <= 1000:
            raise InputError(f"a password needs {SHORTEST_PASSWORD} to 1,000 characters")
        done = "has a new password" if self.get(user.name) else "added"
        self._audit.note("", now_ns, who, f"user {user.name} {done}, as {user.role}")
        self._execute("DELETE FROM tokens WHERE user = ?", (user.name,))
        self._execute("REPLACE INTO users VALUES (?, ?, ?)", (*user, _hasher.hash(password)))

    def set_role(self, user: User, now_ns: int, who: str) -> None:
        self._require(user.name)
        self._execute("UPDATE users SET role = ? WHERE name = ?", (user.role, user.name))
        self._audit.note("", now_ns, who, f"user {user.name} is now {user.role}")

    def remove(self, name: str, now_ns: int, who: str) -> None:
        self.revoke_all(name)
        self._audit.note("", now_ns, who, f"user {name} removed")
        self._execute("INSERT INTO had_users VALUES (?)", (now_ns,))
        self._execute("DELETE FROM users WHERE name = ?", (name,))

    def check(self, name: str, password: str) -> User | None:
        row = self._execute("SELECT * FROM users WHERE name = ?", (name.strip(),)).fetchone()
        try:
            _hasher.verify(row["hash"] if row else _decoy(), password)  # An unknown name takes as long to refuse.
        except VerificationError:
            return None
        return User(row["name"], Role(row["role"]))

    def issue(self, name: str, now_ns: int, expires_ns: int | None = None) -> str:
        self._require(name)
        token = secrets.token_urlsafe(32)
        self._execute("DELETE FROM tokens WHERE expires_ns < ?", (now_ns,))
        self._execute("INSERT INTO tokens VALUES (?, ?, ?)", (_digest(token), name, expires_ns))
        return token

    def bearer(self, token: str, now_ns: int) -> User | None:
        """The user for whom the token stands, unless it is unknown or has expired."""
        row = self._execute(
            "SELECT name, role FROM tokens JOIN users ON name = user WHERE digest = ? AND coalesce(expires_ns > ?, 1)",
            (_digest(token), now_ns),
        ).fetchone()
        return User(row["name"], Role(row["role"])) if row else None

    def revoke(self, token: str) -> None:
        self._execute("DELETE FROM tokens WHERE digest = ?", (_digest(token),))

    def revoke_all(self, name: str) -> None:
        self._require(name)
        self._execute("DELETE FROM tokens WHERE user = ?", (name,))

    def _require(self, name: str) -> None:
        if not self._execute("SELECT 1 FROM users WHERE name = ?", (name,)).fetchone():
            raise InputError(f"there is no user '{name}'. Add one with `spanward user add`.")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_urlsafe())
