"""Orbax checkpoints of a method's state, with the run's history and a format version."""

import functools
import logging
import os
import re
import uuid
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from dgjax.base import State
from dgjax.errors import InputError

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    done: int  # steps
    state: State
    notes: dict[str, Any]  # anything that JSON can hold


class Checkpoints:
    """The newest few checkpoints in a folder. One that is half written is never seen.

    The state is the same in every process, so one of them saves it, without the others.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        own = jax.process_index()
        options = ocp.CheckpointManagerOptions(
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            preservation_policy=ocp.checkpoint_managers.LatestN(3),
            multiprocessing_options=ocp.options.MultiprocessingOptions(own, {own}),
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, checkpoint: Checkpoint) -> None:
        arrays = _stored(_named(checkpoint.state))
        notes = {
            "format_version": FORMAT_VERSION,
            "checksum": _checksum(arrays),
            **checkpoint.notes,
        }
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(arrays), notes=ocp.args.JsonSave(notes)
        )
        try:
            self._manager.save(checkpoint.done, args=items)
        except ValueError as error:  # as which TensorStore reports a full disk
            if not (code := re.search(r"os_error_code='(\d+)'", str(error))):
                raise
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(self._folder)) from error

    def latest(self, template: State) -> Checkpoint | None:
        """The newest sound checkpoint, in the structure of `template`. Others are set aside."""
        for done in sorted(self._manager.all_steps(), reverse=True):
            try:
                return self._read(done, template)
            except InputError, MemoryError, PermissionError:
                raise
            except Exception:  # damage shows as any of a dozen types
                aside = self._folder.with_name(f"damaged-checkpoint-{done}-{uuid.uuid4().hex[:4]}")
                (self._folder / str(done)).rename(aside)
                self._manager.reload()
                logger.warning(
                    "The checkpoint of step %d is damaged; moved it to %s, and going on from an "
                    "earlier step.",
                    done,
                    aside,
                )
        return None

    def close(self) -> None:
        self._manager.close()

    def _read(self, done: int, template: State) -> Checkpoint:
        notes = self._restore(done, notes=ocp.args.JsonRestore())["notes"]
        if (version := notes.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"{self._folder} has checkpoint format {version}, and this dgjax reads up to "
                f"{FORMAT_VERSION}; upgrade dgjax."
            )
        arrays = self._restore(done, state=ocp.args.StandardRestore())["state"]
        if _checksum(arrays) != notes.pop("checksum"):
            raise ValueError("its checksum differs")
        expected = _named(template)
        shapes = [
            {name: x.shape for name, x in each.items()} for each in (arrays, _stored(expected))
        ]
        if misfits := sorted(shapes[0].items() ^ shapes[1].items()):
            raise InputError(
                f"The checkpoint in {self._folder} is of another network, at {misfits[0][0]}."
            )
        leaves = (expected | arrays).values()
        return Checkpoint(done, jax.tree.unflatten(jax.tree.structure(template), leaves), notes)

    def _restore(self, done: int, **items: ocp.args.CheckpointArgs) -> Any:
        return self._manager.restore(done, args=ocp.args.Composite(**items))


def _named(state: State) -> dict[str, np.ndarray]:
    """Host copies of the leaves by their paths, which ties a checkpoint to no set of devices."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _stored(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Orbax refuses arrays of size 0, and there is nothing in them to save."""
    return {name: leaf for name, leaf in arrays.items() if leaf.size}


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    """Orbax checks its index, but not the arrays' bytes."""
    return functools.reduce(
        lambda total, name: zlib.crc32(arrays[name].tobytes(), total), sorted(arrays), 0
    )
