"""The original loading scripts, run unchanged. They need `datasets` 3.6, and so another environment."""

import os
import subprocess

import pyarrow as pa
import pytest


def original_rows(shared, dataset, mirror, out):
    python = os.environ.get("SHARDWELL_PEERS_PYTHON")
    if not python:
        pytest.skip("SHARDWELL_PEERS_PYTHON does not name a Python that has datasets 3.6")
    command = [python, shared / "tools/baseline.py", dataset, mirror, out]
    subprocess.run(command, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    files = sorted(out.glob("*.arrow"))
    return [row for file in files for row in pa.ipc.open_stream(file).read_all().to_pylist()]
