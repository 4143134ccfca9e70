"""The one-time download and preparation of a TFDS set.

It needs TensorFlow, which is slow to import and competes with JAX for the accelerator, so it runs
in a child process: this file is both the call and the program.
"""

import functools
import importlib
import logging
import os
import subprocess
import sys
from importlib.util import find_spec

from filelock import FileLock

from dgjax.errors import InputError
from dgjax.files import cache_dir

_DOWNLOAD_FAILED = 3  # the child's exit status
_CONNECT_AND_READ_SECONDS = (10, 60)

logger = logging.getLogger(__name__)


def prepare(name: str, builder_module: str, data_dir: str) -> None:
    """Prepares `name`, which `builder_module` defines, as array_record files under `data_dir`."""
    if find_spec("tensorflow") is None:
        raise InputError(
            f"Preparing tfds:{name} needs TensorFlow, once: install the `tfds` extra "
            "(uv sync --extra tfds, or pip install '.[tfds]')."
        )
    log_path = cache_dir() / "tfds-prepare.log"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    logger.info("Preparing tfds:%s in %s, once; progress is in %s.", name, data_dir, log_path)
    with log_path.open("wb") as log:
        child = subprocess.run(
            [sys.executable, "-m", __name__, name, builder_module, data_dir],
            stdout=log,
            stderr=log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""},
            check=False,
        )
    if child.returncode:
        failed = "download" if child.returncode == _DOWNLOAD_FAILED else "prepare"
        raise InputError(
            f"Could not {failed} tfds:{name} (see {log_path}); to use local data, give a folder of "
            "class folders or an .npz file as the source, or set TFDS_DATA_DIR to a prepared copy."
        )


def _prepare_here(name: str, builder_module: str, data_dir: str) -> int:
    import requests
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    # Left alone, TFDS retries for minutes and waits for ever on a silent server.
    downloader.MAX_RETRIES = 1
    requests.Session.get = functools.partialmethod(  # type: ignore[method-assign,assignment]
        requests.Session.get, timeout=_CONNECT_AND_READ_SECONDS
    )
    importlib.import_module(builder_module)
    builder = tfds.builder(name, data_dir=data_dir, file_format="array_record")
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        builder.download_and_prepare(download_config=config)
    except requests.RequestException, tfds.download.DownloadError:
        logger.exception("The download failed.")
        return _DOWNLOAD_FAILED
    return 0


if __name__ == "__main__":
    # Held here, since this process outlives a parent that is killed.
    with FileLock(cache_dir() / "tfds-prepare.lock"):
        sys.exit(_prepare_here(*sys.argv[1:]))
