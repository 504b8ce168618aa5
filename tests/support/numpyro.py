"""A generated mirror with a small file in the form of each of NumPyro's datasets."""

import gzip
import pickle
import struct
import zipfile

import numpy as np


def write_numpyro_mirror(root, seed=0):
    root.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)

    def counts(*shape, below=50):
        return rng.integers(0, below, shape).tolist()

    def table(name, header, rows, delimiter):
        (root / name).write_text(header + lines(rows, delimiter))

    table(
        "EfronMorrisBB.txt",
        "FirstName\tLastName\tAt-Bats\tHits\tBattingAverage\tSeasonAt-Bats\tSeasonHits\n",
        [
            (f"First{n}", "Last", 45, hits, 0.3, 400 + n, 100 + hits)
            for n, hits in enumerate(counts(6, below=45))
        ],
        "\t",
    )
    table("housing.data", "", [("", *row) for row in rng.random((9, 14)).round(4).tolist()], "  ")
    table("LynxHare.txt", "", [(1845 + n, *rng.random(2).round(2), "") for n in range(5)], " ")
    table("SP500.csv", ",DATE,VALUE\n", [(n, f"2006-10-1{n}", rng.normal()) for n in range(7)], ",")
    table(
        "UCBadmit.csv",
        '"dept";"applicant.gender";"admit";"reject";"applications"\n',
        [(f'"{n + 1}"', f'"{"ABC"[n // 2]}"', ('"male"', '"female"')[n % 2], *counts(3)) for n in range(6)],
        ";",
    )
    table("simulated_mortality.csv", "age_group,year,a,s1,s2,t,deaths,population\n", counts(10, 8), ",")
    write_higgs(root, 45)
    np.savez_compressed(
        root / "covtype.npz", data=rng.random((8, 54)), target=rng.integers(1, 8, 8, np.int32)
    )

    with zipfile.ZipFile(root / "dipper_vole.zip", "w") as archive:
        for name, rows in {
            "dipper_capture_history.csv": rng.integers(0, 2, (6, 7)).astype(float),
            "dipper_sex.csv": rng.integers(0, 2, (6, 1)).astype(float),
            "meadow_voles_capture_history.csv": rng.integers(0, 2, (4, 30)),
        }.items():
            archive.writestr(name, lines([(n, *row) for n, row in enumerate(rows)], ","))

    for prefix, count in (("train", 12), ("t10k", 5)):
        write_idx(root / f"{prefix}-images-idx3-ubyte.gz", rng.integers(0, 256, (count, 28, 28), np.uint8))
        write_idx(root / f"{prefix}-labels-idx1-ubyte.gz", rng.integers(0, 10, count, np.uint8))

    chorales = {
        split: [[tuple(rng.integers(21, 109, step % 4)) for step in range(steps)] for steps in lengths]
        for split, lengths in {"test": (3, 5), "train": (6, 2, 9), "valid": (4, 4)}.items()
    }
    (root / "jsb_chorales.pickle").write_bytes(pickle.dumps(chorales))
    angles = {letter: rng.uniform(-3, 3, (5, 2)).astype(np.float32) for letter in "MAS"}
    (root / "9mers_data.pkl").write_bytes(pickle.dumps(angles))
    return root


def write_higgs(root, count):
    """The first feature of a row is its number."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(0, 2, count), np.arange(count), rng.normal(size=(count, 27))])
    text = lines([[f"{value:.18e}" for value in row] for row in rows], ",")
    (root / "HIGGS.csv.gz").write_bytes(gzip.compress(text.encode(), 1, mtime=0))


def write_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def lines(rows, delimiter):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)
