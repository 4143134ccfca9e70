"""Fulfils a method's streams. A batch depends only on the seed and the step."""

import copy
import functools
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import grain
import jax
import numpy as np

from dgjax import hosts
from dgjax.base import State, Stream
from dgjax.data.reader import ArrayReader
from dgjax.episodes import ClassSampler
from dgjax.errors import InputError

# With two, the decoders have the next batch to start on while one waits for its slowest file.
_READING_THREADS = 2
_PREFETCHED_CALLS = 4


class RawBatch(NamedTuple):
    """Stored rows, not yet scaled or augmented, with leading axes [local devices, b]."""

    inputs: Any  # None if the devices hold them already
    labels: Any
    rows: Any


class Feed:
    """This process's share of the batches of one stream, which `devices` in all divide."""

    def __init__(
        self, name: str, stream: Stream, reader: ArrayReader, seed: int, devices: int
    ) -> None:
        self._stream, self._inputs, self._devices = stream, reader.inputs, devices
        self._resident = reader.resident is not None
        self.streams_from_disk = not isinstance(reader.inputs, np.ndarray)
        self._seed = (seed, zlib.crc32(name.encode()))
        if stream.split == "trusted":
            self._index, self._labels = reader.trusted_index, reader.trusted_labels
        else:
            self._index, self._labels = np.arange(len(reader.labels), dtype=np.int32), reader.labels
        available = len(self._index)
        if not available:
            raise InputError(f"This method needs {stream.split} labels; set data.{stream.split}.")
        self._size = stream.size or devices
        if stream.episode:
            if stream.among:
                raise ValueError("A stream of episodes cannot be narrowed by `among`.")
            self._classes = ClassSampler(self._labels)
        elif self._size > available:
            self._size = max(available - available % devices, min(available, devices))
        if self._size % devices:
            raise InputError(f"A batch of {self._size} cannot be shared among {devices} devices.")
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def given(self, state: State) -> Feed:
        """This feed, narrowed to the rows that its stream marks in the state."""
        if not self._stream.among or not (marked := np.asarray(self._stream.among(state))).any():
            return self
        feed, kept = copy.copy(self), marked[self._index]
        feed._index, feed._labels = self._index[kept], self._labels[kept]
        feed._order = functools.lru_cache(maxsize=2)(feed._shuffle)
        return feed

    def at(self, count: int) -> RawBatch:
        if self._stream.episode:
            rng = np.random.default_rng((*self._seed, count))
            episodes = [self._classes.episode(rng, self._stream.episode) for _ in range(self._size)]
            picked = np.stack(episodes)
        else:
            epoch, place = divmod(count, -(-len(self._index) // self._size))
            # An epoch's last batch wraps to its start, so no row is dropped or comes twice in it.
            span = np.arange(place * self._size, (place + 1) * self._size)
            picked = self._order(epoch).take(span, mode="wrap")
        picked = picked.reshape(self._devices, -1, *picked.shape[1:])
        own = hosts.share(self._devices)
        index, inputs = self._index[picked[own]], None
        if self.streams_from_disk:
            places = np.random.default_rng((*self._seed, count, 1)).random((*picked.shape, 2))
            inputs = self._inputs.crops_at(index, places[own])
        elif not self._resident:
            inputs = self._inputs[index]
        return RawBatch(inputs, self._labels[picked[own]], index)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng((*self._seed, epoch)).permutation(len(self._index))


def batches(
    feeds: Mapping[str, Feed], counts: range, per_call: int
) -> Iterable[tuple[range, dict[str, RawBatch]]]:
    """Runs of `per_call` steps, and every feed's rows for them as [local devices, per_call, b].

    A short last run repeats its last batch.
    """

    def call(start: int) -> tuple[range, dict[str, RawBatch]]:
        run = range(start, min(start + per_call, counts.stop))
        steps = [{name: feed.at(count) for name, feed in feeds.items()} for count in run]
        if per_call == 1:
            return run, jax.tree.map(lambda rows: rows[:, None], steps[0])
        steps += steps[-1:] * (per_call - len(run))
        return run, jax.tree.map(lambda *rows: np.stack(rows, axis=1), *steps)

    calls = grain.MapDataset.range(counts.start, counts.stop, per_call).map(call)
    if any(feed.streams_from_disk for feed in feeds.values()):
        return calls.to_iter_dataset(grain.ReadOptions(_READING_THREADS, _PREFETCHED_CALLS))
    # Slicing an array is quicker than a thread's hand-over, and overlaps the last step anyway.
    return calls.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
