import numpy as np
import pytest

from dgjax.data.dataset import Dataset, Split
from dgjax.data.label_file import read_labels
from dgjax.errors import InputError

IDS = ("train/cat/0.png", "train/cat/é.png", "train/dog/0.png")
TABLE = "path,label\ntrain/dog/0.png,cat\ntrain/cat/0.png,dog\ntrain/cat/é.png,cat\n"
CROWD = "path,clean,worst,best\ncat/0.png,cat,dog,cat\ncat/é.png,cat,cat,cat\ndog/0.png,dog,0,1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, column=None, ids=IDS, classes=("cat", "dog"), encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        train = Split(np.zeros((3, 1), np.float32), np.array([0, 0, 1], np.int32), np.array(ids))
        return read_labels(tmp_path / "labels.csv", column, Dataset(classes, train, None)).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        *(TABLE.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("path,label", '"File Name","LABEL"'),
        TABLE.replace("label", "vote"),
        TABLE.replace("\n", ",,\n\n,\n"),
        "Labels; second round, by path\n\n" + TABLE,
        TABLE.replace(",cat", ",0").replace(",dog", ",1.0"),
        TABLE.replace(",dog", ",Dog"),
        TABLE.replace("train/", "pets/train/"),
        TABLE.replace("train/", ""),
        TABLE.replace("train/", "C:/train/").replace("/", "\\"),
        TABLE.replace("é", "e\u0301"),
        TABLE + "test/cat/0.png,bird\ntrain/dog/0.png,cat\n",
        TABLE.replace("path", "id,path").replace("train/", "7,train/"),
    ],
)
def test_forms_of_one_table_give_the_same_labels(read, text):
    assert read(text) == [1, 0, 0]


def test_a_named_column(read):
    assert (read(CROWD, "worst"), read(CROWD, "Best")) == ([1, 0, 0], [0, 0, 1])


def test_numbers_are_names_where_classes_are_named_by_numbers(read):
    numbered = {"ids": ("0", "1", "2"), "classes": ("1", "2")}
    assert read("id,label\n2,1\n0.0,2\n01,1\n", **numbered) == [1, 0, 0]
    with pytest.raises(InputError, match="label '0'"):
        read("id,label\n0,1\n1,0\n2,0\n", **numbered)


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", None, "is empty"),
        ("path,label\n", None, "no rows"),
        (TABLE.removeprefix("path,label\n"), None, "no header"),
        (TABLE.replace("é", "x"), None, "no row for 1 of the 3 .*train/cat/é.png"),
        (TABLE.replace("train/", "test/"), None, "no row for 3"),
        (TABLE.replace(",dog", ",dgo"), None, "Line 3 .* 'dgo'"),
        (TABLE.replace(",dog", ",2"), None, "Line 3 .* '2'"),
        (TABLE.replace(",dog", ""), None, "Line 3 .* ''"),
        (TABLE.replace(",dog", ",dog,cat"), None, "Line 3 .* 3 cells"),
        (TABLE + "train/dog/0.png,dog\n", None, "Lines 2 and 5"),
        ("path,label\n0.png,cat\né.png,cat\n", None, "fits both"),
        (TABLE.replace("label", "label,Label"), None, "2 columns named 'label'"),
        (CROWD, None, "columns are path, clean, worst, best"),
        (CROWD, "wurst", "columns are path, clean, worst, best"),
        (CROWD.replace("png,dog", "png,cat"), "worst", "disagrees .* line 4 says 'cat'"),
    ],
)
def test_refusals_name_the_cause(read, text, column, message):
    with pytest.raises(InputError, match=message):
        read(text, column)


def test_another_encoding_is_named(read):
    with pytest.raises(InputError, match="not UTF-8"):
        read(TABLE, encoding="utf-16")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.csv"):
        read_labels(tmp_path / "absent.csv", None, None)
