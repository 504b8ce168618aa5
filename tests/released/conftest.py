import io
import subprocess
import tarfile
from functools import partial
from pathlib import Path

import pytest

from tests.support.stores import command_apart, folder, upstream  # noqa: F401

RELEASE = "bcfbc32"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Runs a command of the first release, whose source comes from git's history."""
    source = ["src", "flows", "tasks", "deployments"]
    found = subprocess.run(
        ["git", "archive", RELEASE, *source], cwd=Path(__file__).parents[2], capture_output=True
    )
    if found.returncode:
        pytest.skip(f"this checkout has no {RELEASE} in its history")
    tree = tmp_path_factory.mktemp(RELEASE)
    with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
        archive.extractall(tree, filter="data")
    prelude = f"import shardwell; assert shardwell.__file__.startswith({str(tree)!r})"
    return partial(command_apart, environment={"PYTHONPATH": str(tree / "src")}, prelude=prelude)
