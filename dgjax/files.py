"""Writing files so that a reader never meets half of one."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    """Where decoded images and compiled programs are kept: `$DGJAX_CACHE`, or the user's cache."""
    return Path(os.environ.get("DGJAX_CACHE") or platformdirs.user_cache_dir("dgjax"))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path beside `path`, and renames it to `path` if the block succeeds.

    The block makes a file or a folder there. A folder cannot replace one that has contents.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)
