"""Where arrays live: on every local device, and for a small data set, for the whole run."""

from typing import Any, NamedTuple

import jax
import numpy as np

from dgjax import parallel

_MOST_RESIDENT_BYTES = 2**31


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def replicate(tree: Any) -> Any:
    """A copy on each local device."""
    mesh = jax.sharding.Mesh(jax.local_devices(), parallel.AXIS)
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))


class Resident(NamedTuple):
    """Inputs that stay on the devices, so that a batch travels as row numbers."""

    flat: jax.Array  # [n, values], since an accelerator would pad a short last axis
    row: jax.Array  # [0, ...], which keeps a row's shape

    @classmethod
    def of(cls, inputs: Any, wanted: bool | None = None) -> Resident | None:
        """None for streamed inputs, and unless `wanted`, for a CPU or for more than 2 GiB."""
        if not isinstance(inputs, np.ndarray):
            return None
        if wanted is None:
            wanted = on_accelerator() and inputs.nbytes <= _MOST_RESIDENT_BYTES
        return cls(*replicate((inputs.reshape(len(inputs), -1), inputs[:0]))) if wanted else None

    def take(self, rows: jax.Array) -> jax.Array:
        return self.flat[rows].reshape(*rows.shape, *self.row.shape[1:])
