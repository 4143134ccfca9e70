import json
import shutil

import filelock
import flax.linen as nn
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dgjax import cli
from dgjax.errors import InputError
from dgjax.model import Model
from tests import toy
from tests.runner.runs import outcome, result, train


class OwnEncoder(nn.Module):
    @nn.compact
    def __call__(self, x, *, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Dense(8)(x))
        return nn.Dropout(0.1, deterministic=not train)(nn.relu(x))


def test_a_run_writes_its_files_and_its_model_predicts_the_same(data, finished):
    assert {"config.json", "curves.png"} <= {path.name for path in finished.iterdir()}
    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    assert events.Scalars("test_accuracy")[-1].step == 60 and len(events.Scalars("loss")) == 60
    assert len(list((finished / "checkpoints").iterdir())) == 3
    arrays, predictions = np.load(data), np.load(finished / "test_predictions.npy")
    scores = result(finished)
    assert scores["test_accuracy"] == np.mean(predictions == arrays["y_test"]) > 0.9
    assert scores["wrong_label_rate"] == np.mean(toy.corrupt(arrays["y"], 0.5) != arrays["y"])
    assert scores["steps"] == 60 and scores["episodic_accuracy"] > 0.9
    assert not scores["used_trusted_labels"]
    model = Model.load(finished / "model")
    assert model.classes == ("0", "1", "2")
    assert_array_equal(model.log_probs(arrays["x_test"]).argmax(-1), predictions)


@pytest.mark.parametrize(
    "method", ["dualgraph", pytest.param("dualgraph_paper", marks=pytest.mark.slow)]
)
def test_scrambled_test_labels_change_no_prediction(method, data, tmp_path):
    scrambled = toy.write_npz(tmp_path / "scrambled.npz", scramble_test=True)
    for name, source in (("a", data), ("b", scrambled)):
        assert train(source, tmp_path / name, method=method) == 0
    assert outcome(tmp_path / "a")[:2] == outcome(tmp_path / "b")[:2]
    assert result(tmp_path / "a")["test_accuracy"] > result(tmp_path / "b")["test_accuracy"] + 0.3
    log_probs = Model.load(tmp_path / "a/model").log_probs(np.load(data)["x_test"])
    assert_array_equal(log_probs.argmax(-1), np.load(tmp_path / "a/test_predictions.npy"))


def test_a_time_limit_saves_and_the_same_command_resumes_exactly(data, finished, tmp_path, capsys):
    for step in (1, 2):
        assert train(data, tmp_path / "paused", time_limit=1e-6) == 0
        assert f"stopped at step {step} of 60" in capsys.readouterr().err
    assert not (tmp_path / "paused/result.json").exists()
    assert train(data, tmp_path / "paused") == 0
    assert outcome(tmp_path / "paused") == outcome(finished)


def test_another_config_other_data_or_a_second_run_is_refused(data, tmp_path, capsys):
    source, workdir = shutil.copy(data, tmp_path), tmp_path / "run"
    assert train(source, workdir) == 0
    before = outcome(workdir), (workdir / "config.json").read_text()

    def refused(message, **changes):
        capsys.readouterr()
        assert train(source, workdir, **changes) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
        assert (outcome(workdir), (workdir / "config.json").read_text()) == before

    refused("noise.rate is 0.5 there and 0.2 here", **{"noise.rate": 0.2})
    (workdir / "result.json").rename(tmp_path / "result.json")  # a finished run is only read
    with filelock.FileLock(workdir / ".lock"):
        refused("Another run is using")
    toy.write_npz(source, rows=90)
    refused("data or labels have changed")
    (tmp_path / "result.json").rename(workdir / "result.json")
    refused("data or labels have changed")


def test_newer_formats_are_refused(data, finished, capsys):
    for path in (finished / "checkpoints/60/notes/metadata", finished / "model/model.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    (finished / "result.json").unlink()
    assert train(data, finished) == 1
    assert "checkpoint format 99" in capsys.readouterr().err
    with pytest.raises(InputError, match="model format 99"):
        Model.load(finished / "model")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise.kind": "symetric"}, "symmetric_exclusive"),
        ({"noise.rate": 50}, "from 0 to 1"),
        ({"noise.kind": "asymmetric"}, "needs a class map"),
        ({"data.source": "missing.npz"}, "missing.npz"),
        ({"encoder.name": "cnn"}, "needs images"),
        ({"optimizer.schedule": "lineal"}, "choose from step, cosine"),
        ({"data.trusted": 1000}, "data.trusted"),
        ({"noise.rate": "nan"}, "noise.rate"),
        ({"optimizer.learning_rate": "inf"}, "finite"),
        ({"steps_per_call": 0}, "above 0"),
        ({"data.image_size": 5000}, "image size"),
        ({"method": "dualgraph_paper", "batch_size": 5000}, "nodes, and the limit is"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_folder(data, tmp_path, capsys, changes, message):
    assert train(data, tmp_path / "run", **changes) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "run").exists()


X, Y = toy.blobs(30)
BAD_ARRAYS = {
    "NaN": {"x": np.where(np.eye(30, 5), np.nan, X), "y": Y},
    "30": {"x": X, "y": Y[:-1]},
    "class": {"x": X, "y": 0 * Y},
    "x_test": {"x": X, "y": Y, "x_test": X[:, :4], "y_test": Y},
    "object": {"x": X.astype(object), "y": Y},
}


@pytest.mark.parametrize("message", BAD_ARRAYS)
@pytest.mark.parametrize("command", [["train", "--workdir"], ["compare", "--out"]])
def test_bad_arrays_get_one_line_and_leave_no_folder(command, message, tmp_path, capsys):
    np.savez(source := tmp_path / "bad.npz", **BAD_ARRAYS[message])
    settings = ["--config=digits_sym50", f"--config.data.source={source}"]
    assert cli.main([*command, str(tmp_path / "run"), *settings]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line.replace(str(tmp_path), "") and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must define get_config()"),
        ("def get_config():\n    return [1]", "returns a ConfigDict or a dict"),
        ("def get_config(:", "SyntaxError"),
        ("def get_config():\n    return {'steps': many}", "own.py, line 2: NameError"),
    ],
)
def test_a_faulty_config_file_gets_one_line(text, message, tmp_path, capsys):
    (tmp_path / "own.py").write_text(text)
    assert cli.main(["train", f"--config={tmp_path / 'own.py'}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_users_files_are_not_overwritten(data, tmp_path, capsys):
    (tmp_path / "result.json").write_text("mine")
    assert train(data, tmp_path) == 1
    assert "choose another workdir" in capsys.readouterr().err
    assert (tmp_path / "result.json").read_text() == "mine"


@pytest.mark.slow
def test_a_users_own_module_and_a_validation_split(data, tmp_path):
    config = tmp_path / "own.py"
    settings = {"encoder.name": f"{__name__}:OwnEncoder", "data.source": str(data), "steps": 200}
    settings |= {"data.validation": 0.25, "optimizer.learning_rate": 0.02}
    config.write_text(f"def get_config():\n    return {settings!r}\n")
    assert cli.main(["train", f"--config={config}", "--workdir", str(tmp_path / "run")]) == 0
    scores = result(tmp_path / "run")
    assert scores["train_examples"] == 90 and scores["validation_accuracy"] > 0.9
    assert scores["wrong_label_rate"] is None
    with pytest.raises(InputError, match="pass `encoder=`"):
        Model.load(tmp_path / "run/model")
    model = Model.load(tmp_path / "run/model", encoder=OwnEncoder())
    predictions = model.log_probs(np.load(data)["x_test"]).argmax(-1)
    assert_array_equal(predictions, np.load(tmp_path / "run/test_predictions.npy"))


def test_labels_from_a_file_replace_the_noise(data, tmp_path):
    labels = np.load(data)["y"]
    labels[:12] = (labels[:12] + 1) % 3
    rows = [f"{row},{label}" for row, label in enumerate(labels)]
    (tmp_path / "labels.csv").write_text("\n".join(["id,label", *reversed(rows)]))
    assert train(data, tmp_path / "run", **{"noise.file": tmp_path / "labels.csv"}) == 0
    assert result(tmp_path / "run")["wrong_label_rate"] == 0.1
