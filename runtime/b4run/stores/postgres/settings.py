"""Where the database is, and `Config(database=...)`."""

import math
import os
import re
from dataclasses import dataclass, field
from typing import Any, Self

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from ...api.config import Config
from ...contract.codes import Code
from ...errors import StoreError

_LONGEST_PREFIX = 40  # Postgres cuts a name at 63 bytes
_DEFAULTS = {"connect_timeout": ("PGCONNECT_TIMEOUT", "4"), "application_name": ("PGAPPNAME", "b4run")}


@dataclass(frozen=True)
class Settings:
    url: str = field(repr=False)
    schema: str | None = None  # by default, the first on the role's search path
    table_prefix: str = "b4_"
    pool_size: int = 10
    lease_seconds: float = 20

    def __post_init__(self) -> None:
        if self.schema is not None and not _is_name(self.schema, 1, 63):
            raise _bad("schema", "1 to 63 letters, digits, `_` or `-`")
        if not _is_name(self.table_prefix, 0, _LONGEST_PREFIX):
            raise _bad("table_prefix", f"up to {_LONGEST_PREFIX} letters, digits, `_` or `-`")
        if type(self.pool_size) is not int or self.pool_size < 1:
            raise _bad("pool_size", "a whole number, 1 or more")
        if type(self.lease_seconds) not in (int, float) or not 1 <= self.lease_seconds < math.inf:
            raise _bad("lease_seconds", "a number, 1 or more")

    @classmethod
    def of(cls, url: str, config: Config) -> Self:
        return cls(url.strip(), **(config.database or {}))

    def table(self, name: str) -> str:
        return (f'"{self.schema}".' if self.schema else "") + f'"{self.table_prefix}{name}"'

    def connection(self) -> dict[str, Any]:
        """libpq's parameters. A bad URL is never quoted, since any part of it could be the password."""
        try:
            given = conninfo_to_dict(self.url)
        except (ProgrammingError, UnicodeError):
            given = None
        stray_at = re.match(r"\w+://[^/@]*[/@][^?]*@", self.url)
        if given is None or stray_at or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            raise StoreError(
                "the database URL is not valid. Write it as postgresql://user:password@host:5432/name, "
                "with special characters percent-encoded.",
                Code.STORE_MISSING,
            )
        defaults = {name: os.environ.get(variable, value) for name, (variable, value) in _DEFAULTS.items()}
        return {**defaults, **given, "client_encoding": "UTF8"}


def _is_name(value: object, shortest: int, longest: int) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(rf"[\w-]{{{shortest},{longest}}}", value, re.ASCII))


def _bad(name: str, wanted: str) -> StoreError:
    return StoreError(f"`{name}` in `Config(database=...)` must be {wanted}.", Code.STORE_MISSING)
