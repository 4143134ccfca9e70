"""What a run reads from its workdir and writes to it. Only the first process touches the folder."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from dgjax import hosts
from dgjax.checkpoint import Checkpoint, Checkpoints
from dgjax.model import Model
from dgjax.runner import workdir as workdirs
from dgjax.runner.history import History


@hosts.on_first
def finished_result(workdir: Path, checksum: int) -> dict[str, Any] | None:
    """What a run on the data with this checksum has left in the workdir, if it has ended."""
    if not (path := workdir / "result.json").exists():
        return None
    result = workdirs.read_json(path)
    workdirs.check_data(workdir, result.get("data_checksum"), checksum)
    return result


@contextlib.contextmanager
def claim(workdir: Path, config: ConfigDict, fresh: Checkpoint) -> Iterator[Records]:
    """Holds the workdir against other runs. `start` is its last checkpoint, or else `fresh`."""
    try:
        with contextlib.ExitStack() as stack:
            yield Records(workdir, config, fresh, stack)
    except OSError as error:
        if error.errno and not error.filename:  # a write to an open file names none
            raise OSError(error.errno, error.strerror, str(workdir)) from error
        raise


class Records:
    def __init__(
        self, workdir: Path, config: ConfigDict, fresh: Checkpoint, stack: contextlib.ExitStack
    ) -> None:
        self._workdir, self.start = workdir, fresh
        done, notes = self._open(config, stack)
        state = hosts.from_first(self.start.state) if done else fresh.state
        self.start = Checkpoint(done, state, notes)

    @hosts.on_first
    def _open(self, config: ConfigDict, stack: contextlib.ExitStack) -> tuple[int, dict[str, Any]]:
        stack.enter_context(workdirs.claim(self._workdir, config))
        self._checkpoints = Checkpoints(self._workdir / "checkpoints")
        stack.callback(self._checkpoints.close)
        start = self._checkpoints.latest(self.start.state) or self.start
        workdirs.check_data(self._workdir, start.notes["data"], self.start.notes["data"])
        self.start = start
        self._history = History(self._workdir, start.notes.pop("history", []))
        stack.callback(self._history.close)
        return start.done, start.notes

    @hosts.on_first
    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._history.add(step, metrics)

    @hosts.on_first
    def best(self, metric: str) -> float:
        return max(self._history.series(metric).values())

    @hosts.on_first
    def plot(self) -> None:
        self._history.plot()

    @hosts.on_first
    def save(self, checkpoint: Checkpoint) -> None:
        notes = checkpoint.notes | {"history": self._history.rows}
        self._checkpoints.save(checkpoint._replace(notes=notes))

    @hosts.on_first
    def finish(self, result: dict[str, Any], model: Model, predictions: np.ndarray | None) -> None:
        self._history.plot()
        if predictions is not None:
            workdirs.write_array(self._workdir / "test_predictions.npy", predictions)
        model.save(self._workdir / "model")
        # Last, because it marks the run as finished.
        workdirs.write_json(self._workdir / "result.json", result)
