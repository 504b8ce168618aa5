import subprocess
import sys

_COUNT_THREADS = """
import psutil
import pyarrow as pa
from shardwell.store import manifest

data = manifest.encode(pa.Table.from_pylist([{}], manifest.SCHEMA))
before = psutil.Process().num_threads()
print(len(manifest.decode(data)), psutil.Process().num_threads() - before)
"""


def test_decoding_starts_no_thread_that_could_abort_the_exit():
    ran = subprocess.run([sys.executable, "-c", _COUNT_THREADS], capture_output=True, text=True, check=True)
    assert ran.stdout.split() == ["1", "0"]
