"""Embeddings on disk, found by the contents of their images."""

import contextlib
import hashlib
import logging
import os
import sqlite3
import stat
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dgjax.files import cache_dir

# The statements never change, so a plain error means that the file's own schema is damaged.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

logger = logging.getLogger(__name__)


class Store:
    """Bytes by key, in an SQLite file, so that a killed or concurrent process spoils nothing.

    A damaged file is begun again, and a damaged entry counts as missing. A cache that cannot be
    used (a full disk, a read-only folder) costs a warning, not the run.
    """

    def __init__(self, name: str) -> None:
        self.path = cache_dir() / "embeddings" / f"{name}.sqlite"
        self._database: sqlite3.Connection | None = None
        self._is_usable = True

    def get(self, key: bytes) -> bytes | None:
        """The value, if there is one."""
        query = "SELECT CAST(value AS BLOB) FROM entries WHERE key = ?"
        for (entry,) in self._use(lambda database: database.execute(query, (key,))):
            if entry and entry == _sealed(key, entry[:-4]):
                return entry[:-4]
        return None

    def put(self, entries: Sequence[tuple[bytes, bytes]]) -> None:
        """Adds all of the entries, or none."""
        rows = [(key, _sealed(key, value)) for key, value in entries]
        self._use(lambda database: database.executemany("REPLACE INTO entries VALUES (?, ?)", rows))

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _use(
        self, statement: Callable[[sqlite3.Connection], sqlite3.Cursor], renewed: bool = False
    ) -> list[Any]:
        """The rows of a statement, which is a transaction of its own."""
        if not self._is_usable:
            return []
        try:
            with self._connect() as database:
                return statement(database).fetchall()
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            self.close()
            if _is_damage(error) and not renewed:
                logger.warning("The cache %s is damaged, and is begun again.", self.path)
                with contextlib.suppress(OSError):
                    self.path.unlink()
                return self._use(statement, renewed=True)
            logger.warning("Going on without the cache %s: %s.", self.path, error)
            self._is_usable = False
            return []

    def _connect(self) -> sqlite3.Connection:
        if not self._database:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.path, timeout=60)
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, value)")
        return self._database


def _sealed(key: bytes, value: bytes) -> bytes:
    """The value and four bytes of checksum. SQLite notices no damage inside a value."""
    return value + zlib.crc32(key + value).to_bytes(4)


def _is_damage(error: Exception) -> bool:
    """SQLite's message may quote the damaged schema, and then be no text."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits give details
    return code in _DAMAGE or isinstance(error, UnicodeDecodeError)


def digest(*parts: Any) -> bytes:
    """A key for some bytes or contiguous arrays."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.digest()[:16]


def stamp(path: str) -> bytes | None:
    """A key that changes when the file may have, or None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - making a Path for each file doubles the time
    except OSError, ValueError:
        return None
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
        return None
    times = status.st_mtime_ns, status.st_ctime_ns
    return digest(repr((os.path.abspath(path), status.st_ino, status.st_size, times)).encode())  # noqa: PTH100


def content_keys(
    paths: Sequence[str], stamps: Sequence[bytes | None], seen: Store
) -> list[bytes | None]:
    """A key for each file's contents, or None if it cannot be read.

    `seen` remembers the keys by stamp, so that only new, moved or changed files are read.
    """
    keys = [stamp and seen.get(stamp) for stamp in stamps]
    learnt = []
    for row, (path, stamp) in enumerate(zip(paths, stamps, strict=True)):
        if stamp and not keys[row]:
            with contextlib.suppress(OSError), Path(path).open("rb") as file:
                keys[row] = key = hashlib.file_digest(file, "sha256").digest()[:16]
                learnt.append((stamp, key))
    seen.put(learnt)
    return keys
