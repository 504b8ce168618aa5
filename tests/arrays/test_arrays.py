import importlib.util
import json
import shutil
import subprocess
import sys
import warnings
from importlib import import_module

import numpy as np
import pytest

import shardwell
from shardwell import arrays
from shardwell.arrays import BASEBALL, BOSTON_HOUSING, HIGGS, MNIST, UCBADMIT, iter_dataset, load_dataset
from shardwell.errors import SyncFailed, UsageError
from shardwell.reading.row_groups import RowGroups
from tests.support.numpyro import write_higgs, write_numpyro_mirror

CONSTANTS = [name for name in arrays.__all__ if name.isupper()]

pytestmark = pytest.mark.filterwarnings("ignore:(HIGGS|Higgs) is a")


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDWELL_MIRROR", str(tmp_path / "mirror"))
    return write_numpyro_mirror(tmp_path / "mirror")


@pytest.fixture
def without_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)


@pytest.fixture
def oracle(monkeypatch, tmp_path, mirror):
    """NumPyro's own module, reading the mirror. It makes a folder on import, in the home when CI is set."""
    monkeypatch.setenv("CI", "1")
    monkeypatch.setenv("HOME", str(tmp_path))

    def load(path=None):
        if path:
            spec = importlib.util.spec_from_file_location("original", path)
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        else:
            module = import_module("numpyro.examples.datasets")
        monkeypatch.setattr(module, "DATA_DIR", str(mirror))
        monkeypatch.setattr(module, "_download", lambda _: None)
        return module

    return load


def assert_same(ours, theirs):
    assert len(ours) == len(theirs)
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(mine, np.asarray(other), strict=True)


def whole(dataset, split, **options):
    return next(iter_dataset(dataset, split=split, shuffle=False, **options))


@pytest.mark.parametrize("name", CONSTANTS)
def test_every_split_equals_that_of_numpyros_parser(oracle, name):
    theirs = oracle()
    assert getattr(arrays, name).name == getattr(theirs, name).name
    for split, expected in theirs._load(getattr(theirs, name), None).items():
        assert_same(whole(getattr(arrays, name), split), expected)


@pytest.mark.parametrize("name", CONSTANTS)
def test_every_real_split_equals_the_originals(oracle, shared, mirror, name):
    for path in (shared / "data/numpyro").iterdir():
        shutil.copyfile(path, mirror / path.name)
    shutil.copyfile(mirror / "covtype.npz", mirror / "covtype.zip")
    original = oracle(shared / "reference/numpyro_datasets.py")
    splits = original._load(getattr(original, name), None)
    if name == "MNIST":  # The real training images are not at hand, and the original divides labels by 255.
        splits = {"test": (splits["test"][0], (splits["test"][1] * 255).round().astype(np.int8))}
    if name == "HIGGS":  # The original swaps the splits of a file with fewer than 20 rows.
        splits = {"train": splits["test"]}
    for split, expected in splits.items():
        assert_same(whole(getattr(arrays, name), split), expected)


@pytest.mark.parametrize(("name", "split", "size"), [("BASEBALL", "test", 4), ("NINE_MERS", "S", None)])
def test_batches_equal_numpyros_in_type_and_order(oracle, name, split, size):
    batches = []
    for module in (arrays, oracle()):
        init, get_batch = module.load_dataset(getattr(module, name), size, split)
        np.random.seed(5)
        count, order = init()
        batches.append([np.array(count), *get_batch(), *get_batch(1, order), *get_batch(-1, order)])
    assert_same(*batches)
    assert list(map(type, batches[0])) == list(map(type, batches[1]))


def test_get_batch_works_under_jit_and_fori_loop():
    import jax

    init, get_batch = load_dataset(BOSTON_HOUSING, batch_size=4, seed=0)
    count, order = init()
    for number in (0, 1, 2, -1):
        assert_same(jax.jit(get_batch)(number, order), get_batch(number, order))
    total = jax.lax.fori_loop(0, count, lambda i, total: total + get_batch(i, order)[1].sum(), 0.0)
    assert total == pytest.approx(whole(BOSTON_HOUSING, "train")[1][order[:8]].sum())
    with pytest.raises(UsageError, match="cannot trace"):
        jax.jit(load_dataset(BASEBALL)[1])(0)


@pytest.mark.slow
def test_a_numpyro_model_learns_from_load_dataset():
    import jax
    import numpyro
    from numpyro.infer import SVI, Trace_ELBO, autoguide

    def model(at_bats, hits):
        chance = numpyro.sample("chance", numpyro.distributions.Uniform())
        numpyro.sample("hits", numpyro.distributions.Binomial(at_bats, chance), obs=hits)

    counts, _ = load_dataset(BASEBALL, split="test", shuffle=False)[1]()
    svi = SVI(model, autoguide.AutoDelta(model), numpyro.optim.Adam(0.1), Trace_ELBO())
    result = svi.run(jax.random.key(0), 200, *counts.T, progress_bar=False)
    at_bats, hits = counts.sum(axis=0).tolist()
    assert float(result.params["chance_auto_loc"]) == pytest.approx(hits / at_bats, abs=0.01)


def test_without_jax_batches_keep_the_parsers_dtypes(without_jax):
    batch = load_dataset(UCBADMIT, batch_size=2)[1](1)
    assert_same(batch, [array[2:4] for array in whole(UCBADMIT, "train")])
    assert [(type(array), array.dtype.name) for array in batch[:2]] == [
        (np.ndarray, "int64"),
        (np.ndarray, "bool"),
    ]


def test_a_seed_repeats_its_epochs_and_leaves_the_global_generator_alone():
    before = np.random.get_state()[1].tolist()
    inits = [load_dataset(UCBADMIT, seed=1)[0] for _ in range(2)]
    first, second = ([init()[1].tolist(), init()[1].tolist()] for init in inits)
    assert first == second
    assert first[0] != first[1]
    admitted = [count for batch in iter_dataset(UCBADMIT, 4, seed=1) for count in batch[3]]
    assert admitted == whole(UCBADMIT, "train")[3][first[0][:4]].tolist()
    assert np.random.get_state()[1].tolist() == before


@pytest.mark.parametrize("step", [3, 1000])
def test_higgs_splits_exactly_the_rows_asked_for(mirror, without_jax, monkeypatch, step):
    monkeypatch.setattr("shardwell.arrays.columns._VALUES_AT_ONCE", 29 * step)
    write_higgs(mirror, 100)
    for limit, train, total in [(None, 95, 100), (500, 95, 100), (99, 95, 99), (40, 38, 40), (19, 19, 19)]:
        for split, rows in {"train": range(train), "test": range(train, total)}.items():
            init, get_batch = load_dataset(HIGGS, split=split, num_datapoints=limit)
            assert get_batch()[0][:, 0].tolist() == list(rows)
            assert init()[0] == (1 if rows else 0)


def test_higgs_warns_once_and_reads_only_the_files_that_it_needs(monkeypatch):
    with pytest.warns(match="2.8 GB") as caught:
        load_dataset(HIGGS)
    assert caught[0].filename == __file__
    rows, real = [], RowGroups.read_in_parts
    monkeypatch.setattr(
        RowGroups, "read_in_parts", lambda self, *args: rows.append(self.rows) or real(self, *args)
    )
    with warnings.catch_warnings(action="error"):
        load_dataset(HIGGS, num_datapoints=10)
        load_dataset(HIGGS, split="test")
    assert rows == [[43], [2]]


def test_one_split_of_mnist_needs_only_its_own_files(mirror):
    images = mirror / "train-images-idx3-ubyte.gz"
    images.rename(mirror / "elsewhere")
    assert whole(MNIST, "test")[0].shape == (5, 28, 28)
    with pytest.raises(SyncFailed, match=images.name):
        load_dataset(MNIST)
    (mirror / "elsewhere").rename(images)
    assert whole(MNIST, "train")[0].shape == (12, 28, 28)
    assert len(shardwell.open("mnist").files()) == 2


def test_a_cached_dataset_needs_neither_upstream_nor_the_engine(mirror, store):
    load_dataset(BASEBALL)
    assert (
        json.loads((store / "baseball/default/commits/00000001.json").read_text())["tracking"]["refresh"]
        is False
    )
    shutil.rmtree(mirror)
    script = "import sys, shardwell.arrays as a; a.load_dataset(a.BASEBALL); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"prefect", "dask", "httpx", "jax", "numba", "pandas", "shardwell.engine"} & set(loaded)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load_dataset(arrays.dset("iris", [])), "iris not found"),
        (lambda: load_dataset(BASEBALL, split="valid"), "no split 'valid'. It has: "),
        (lambda: load_dataset(BASEBALL, batch_size=-1), "batch_size takes"),
        (lambda: load_dataset(BASEBALL, batch_size=7)[1](), "only 6 rows"),
    ],
)
def test_a_wrong_call_names_the_cause(call, message):
    with pytest.raises(UsageError, match=message):
        call()
