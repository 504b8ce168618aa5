import os
import pickle

import numpy as np
import pytest

from shardwell.errors import CorruptFile, DataError
from shardwell.formats import pickles
from tests.support.inputs import LocalInput


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "file.pkl").write_bytes(data)
        return pickles.load_pickle(LocalInput(tmp_path / "file.pkl"))

    return load


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_and_scalars_load(load, protocol, dtype, order):
    array = np.arange(6).reshape(2, 3).astype(dtype, order)
    loaded = load(pickle.dumps({"array": array, "notes": [(np.int64(60), 1.5)]}, protocol))
    assert loaded["array"].tolist() == array.tolist()
    assert loaded["array"].dtype.name == array.dtype.name
    assert loaded["notes"] == [(60, 1.5)]


def test_a_python_2_scalar_with_high_bytes_loads(load):
    dtype = b"cnumpy\ndtype\nU\x02i8K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    assert (
        load(b"\x80\x02cnumpy.core.multiarray\nscalar\n" + dtype + b"U\x08\xc8" + bytes(7) + b"\x86R.") == 200
    )


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_names_a_function_is_refused_before_it_runs(load, tmp_path, protocol):
    with pytest.raises(DataError, match=r"file.pkl is refused: it names \w+.mkdir"):
        load(pickle.dumps([1, Call(os.mkdir, (str(tmp_path / "ran"),))], protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "value",
    [
        np.array([None]),
        np.zeros(1, [("a", "O")]),
        Call(np.ndarray, ((1,), "O", bytes(8))),
        Call(np.load, ("x",)),
    ],
)
def test_the_rest_of_numpy_is_refused(load, value):
    with pytest.raises(DataError, match="is refused"):
        load(pickle.dumps(value))


def test_a_pickle_cut_anywhere_is_corrupt(load):
    data = pickle.dumps({"a": np.arange(3)})
    for length in range(len(data)):
        with pytest.raises(CorruptFile, match="not a whole pickle"):
            load(data[:length])


@pytest.mark.parametrize(
    "data", [b"\x80\x02Nr\xff\xff\xff\x7f.", b"\x80\x05\x96" + (2**40).to_bytes(8, "little")]
)
def test_a_pickle_cannot_ask_for_more_memory_than_its_size(load, data):
    with pytest.raises(CorruptFile):
        load(data)


def test_a_pickle_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(pickles, "MAX_BYTES", 100)
    with pytest.raises(DataError, match="larger than 100 B"):
        load(pickle.dumps(bytes(100)))
