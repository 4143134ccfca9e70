"""Unlucky runs go on from their last good state, or stop with one line and lose nothing."""

import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file

from dgjax.runner import history
from tests import toy
from tests.runner.runs import outcome, result, start, train, words


def last_line(text):
    """Of the standard error, where progress bars come before it."""
    assert "Traceback" not in text
    return text.strip().splitlines()[-1]


def flip_bytes(folder):
    for path in (folder / "state").rglob("d/*"):
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 0x10
        path.write_bytes(content)


DAMAGE = {
    "flipped bits": flip_bytes,
    "cut off": lambda folder: [path.write_bytes(b"") for path in folder.rglob("d/*")],
    "no state": lambda folder: shutil.rmtree(folder / "state"),
    "torn notes": lambda folder: (folder / "notes/metadata").write_text('{"format_ver'),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(damage, data, finished, capsys):
    expected = outcome(finished)
    (finished / "result.json").unlink()
    DAMAGE[damage](finished / "checkpoints/60")
    capsys.readouterr()
    assert train(data, finished) == 0
    assert outcome(finished) == expected
    assert "checkpoint of step 60 is damaged" in capsys.readouterr().err
    assert len(list(finished.glob("damaged-checkpoint-60-*"))) == 1


def test_with_every_checkpoint_damaged_a_run_starts_again(data, finished):
    expected = outcome(finished)
    (finished / "result.json").unlink()
    for folder in (finished / "checkpoints").iterdir():
        DAMAGE["cut off"](folder)
    assert train(data, finished) == 0
    assert outcome(finished) == expected


@pytest.mark.parametrize("name", ["config.json", "result.json"])
def test_a_damaged_record_is_named_and_nothing_is_touched(name, data, finished, capsys):
    expected = outcome(finished)
    (finished / name).write_text("[1")
    capsys.readouterr()
    assert train(data, finished) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line and "damaged" in line and outcome(finished) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of another process's files")
@pytest.mark.parametrize(
    "room",
    [
        pytest.param(1, id="config", marks=pytest.mark.slow),
        pytest.param(1500, id="checkpoint"),
        pytest.param(30_000, id="plot", marks=pytest.mark.slow),
    ],
)
def test_a_full_disk_stops_a_run_in_one_line_and_it_resumes(room, data, finished, tmp_path):
    workdir = tmp_path / "full"
    assert train(data, workdir, time_limit=1e-6) == 0
    process = start(words(data, workdir), stderr=subprocess.PIPE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
    line = last_line(process.communicate(timeout=300)[1].decode())
    assert process.returncode == 1 and "File too large" in line and str(workdir) in line
    assert not (workdir / "result.json").exists()
    assert train(data, workdir) == 0
    assert outcome(workdir) == outcome(finished)


@pytest.mark.parametrize("method", ["cross_entropy", "forward"])
def test_a_loss_that_turns_nan_stops_the_run_and_saves_no_such_state(
    method, data, tmp_path, capsys
):
    changes = {"method": method, "optimizer.name": "sgd", "optimizer.learning_rate": 1e30}
    assert train(data, tmp_path, **changes) == 1
    assert "lower optimizer.learning_rate" in last_line(capsys.readouterr().err)
    assert not [*tmp_path.glob("result.json"), *tmp_path.glob("model"), *tmp_path.glob("*/*/state")]


def test_weights_that_turn_nan_in_the_last_step_are_not_exported():
    trainer = toy.trainer("cross_entropy", *toy.blobs(30))
    state = trainer.init()
    with pytest.raises(ValueError, match="turned NaN"):
        trainer.export(jax.tree.map(lambda leaf: leaf * np.nan, state))


def test_a_run_resumes_on_another_number_of_devices(data, finished, tmp_path, devices, capsys):
    workdir = tmp_path / "moved"
    devices(4)
    assert train(data, workdir, time_limit=1e-6) == 0
    devices(2)
    assert train(data, workdir) == 0
    moved, alone = (load_file(each / "model/arrays.safetensors") for each in (workdir, finished))
    for name in alone:
        assert_allclose(moved[name], alone[name], atol=1e-3)
    assert result(workdir)["device_count"] == 2


def test_devices_that_do_not_divide_the_batch_are_refused_before_any_change(
    data, tmp_path, devices, capsys
):
    assert train(data, tmp_path, batch_size=10, time_limit=1e-6) == 0
    before = history.read(tmp_path)
    devices(4)
    assert train(data, tmp_path, batch_size=10) == 1
    assert "cannot be shared among 4 devices" in last_line(capsys.readouterr().err)
    assert history.read(tmp_path) == before and (tmp_path / "checkpoints/1").is_dir()


@pytest.mark.slow
def test_a_run_that_is_signalled_and_killed_ends_bit_identical(data, tmp_path):
    workdir = tmp_path / "harassed"
    log = workdir / "metrics.jsonl"
    for lines, number in ((10, signal.SIGINT), (50, signal.SIGTERM), (130, signal.SIGKILL)):
        process = start(words(data, workdir, steps=3000))
        while not log.exists() or len(log.read_text().splitlines()) < lines:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(number)
        assert process.wait() == (-number if number == signal.SIGKILL else 128 + number)
    assert train(data, workdir, steps=3000) == train(data, tmp_path / "alone", steps=3000) == 0
    assert outcome(workdir) == outcome(tmp_path / "alone")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dualgraph", "pencil", "dividemix", "forward", "lccn"])
def test_four_runs_killed_at_random_moments_end_bit_identical(method, tmp_path):
    """The moments span the time from the claim of the workdir to the writing of the result."""
    data = toy.write_npz(tmp_path / "images.npz", rows=480, shape=(6, 6, 1))
    changes = {"method": method, "steps": 300, "encoder.name": "cnn", "encoder.width": 4}

    def launch(workdir):
        process = start(words(data, workdir, **changes), stderr=subprocess.DEVNULL)
        while not (workdir / "config.json").exists():
            assert process.poll() is None
            time.sleep(0.002)
        return process, time.time()

    # The first also fills the cache of compiled programs, so that the second's time is typical.
    for name in ("first", "alone"):
        process, claimed = launch(tmp_path / name)
        assert process.wait() == 0
    span = (tmp_path / "alone/result.json").stat().st_mtime - claimed
    assert outcome(tmp_path / "first") == outcome(tmp_path / "alone")
    moments, killed = random.Random(method), 0
    while killed < 4:
        workdir = tmp_path / f"killed{moments.random()}"
        process, _ = launch(workdir)
        time.sleep(span * (killed + moments.random()) / 4)
        process.kill()
        killed += process.wait() == -signal.SIGKILL and not (workdir / "result.json").exists()
        assert launch(workdir)[0].wait() == 0
        assert outcome(workdir) == outcome(tmp_path / "alone")
