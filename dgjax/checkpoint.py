"""Orbax checkpoints of a method's state, with the run's history and a format version."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from dgjax.base import State
from dgjax.errors import InputError

FORMAT_VERSION = 1


class Checkpoint(NamedTuple):
    done: int  # steps
    state: State
    notes: dict[str, Any]  # anything that JSON can hold


class Checkpoints:
    """The newest few checkpoints in a folder. One that is half written is never seen."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            preservation_policy=ocp.checkpoint_managers.LatestN(3),
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, checkpoint: Checkpoint) -> None:
        # Orbax refuses arrays of size 0, and there is nothing in them to save.
        arrays = {name: leaf for name, leaf in _named(checkpoint.state).items() if leaf.size}
        notes = {"format_version": FORMAT_VERSION, **checkpoint.notes}
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(arrays), notes=ocp.args.JsonSave(notes)
        )
        self._manager.save(checkpoint.done, args=items)

    def latest(self, template: State) -> Checkpoint | None:
        """The newest checkpoint, with its state in the structure of `template`."""
        done = self._manager.latest_step()
        if done is None:
            return None
        notes = self._restore(done, notes=ocp.args.JsonRestore())["notes"]
        if (version := notes.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"{self._folder} has checkpoint format {version}, and this dgjax reads up to "
                f"{FORMAT_VERSION}; upgrade dgjax."
            )
        expected = _named(template)
        wanted = {name: leaf for name, leaf in expected.items() if leaf.size}
        arrays = expected | self._restore(done, state=ocp.args.StandardRestore(wanted))["state"]
        if misfits := [name for name in wanted if arrays[name].shape != wanted[name].shape]:
            raise InputError(f"The checkpoint in {self._folder} has another shape at {misfits[0]}.")
        return Checkpoint(
            done, jax.tree.unflatten(jax.tree.structure(template), arrays.values()), notes
        )

    def close(self) -> None:
        self._manager.close()

    def _restore(self, done: int, **items: ocp.args.CheckpointArgs) -> Any:
        return self._manager.restore(done, args=ocp.args.Composite(**items))


def _named(state: State) -> dict[str, np.ndarray]:
    """Host copies of the leaves by their paths, which ties a checkpoint to no set of devices."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(state)
    }
