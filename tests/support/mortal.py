"""Commands in processes that can be killed, at a chosen step or at any moment.

Each is forked from a process that has done one sync already, so it starts at once and spends its life
on the work rather than on imports.
"""

import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path

KILLED = -signal.SIGKILL
_CHANGES = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir"}


@dataclass(frozen=True)
class Ended:
    code: int
    output: str
    errors: str

    @property
    def json(self):
        return json.loads(self.output)


class Mortals:
    def __init__(self, parent, folder):
        self._parent = parent
        self._files = [folder / "output", folder / "errors"]

    def run(self, *arguments, kill_at_step=None, kill_when=None, largest_file=None, env=None):
        """Run `shardwell ARGUMENTS`.

        A step is a change to the file system, and the kill comes just before it. `kill_when` is polled.
        """
        self._tell(
            {
                "arguments": list(map(str, arguments)),
                "step": kill_at_step,
                "largest_file": largest_file,
                "env": dict(os.environ) | (env or {}),
                "files": list(map(str, self._files)),
            }
        )
        while not select.select([self._parent.stdout], [], [], 0.002)[0]:
            if kill_when and kill_when():
                self._tell("kill")
                break
        return Ended(int(self._parent.stdout.readline()), *(file.read_text() for file in self._files))

    def _tell(self, order):
        self._parent.stdin.write(json.dumps(order).encode() + b"\n")
        self._parent.stdin.flush()


@contextmanager
def mortals():
    with (
        tempfile.TemporaryDirectory(prefix="mortals-") as folder,
        subprocess.Popen(
            [sys.executable, "-P", __file__, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as parent,
    ):
        assert parent.stdout.readline() == b"ready\n"
        yield Mortals(parent, Path(folder))


def _serve(folder):
    import shardwell.transfer.http  # noqa: F401
    from shardwell.cli.main import run
    from shardwell.datasets.redpajama.generated import write_mirror

    write_mirror(folder / "mirror", shards=1, documents=5)
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        places = ["--mirror", f"{folder}/mirror", "--store", f"{folder}/store"]
        assert run(["sync", "redpajama/sample", *places, "--inline", "--json"]) == 0
    print("ready", flush=True)
    # Unbuffered, so that `select` sees every order.
    with open(0, "rb", buffering=0) as orders:
        for order in map(json.loads, orders):
            if order == "kill":  # Its process had ended already.
                continue
            if not (pid := os.fork()):
                try:
                    _prepare(order)
                    os._exit(run(order["arguments"]))
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(70)
            while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
                if select.select([orders], [], [], 0.005)[0]:
                    orders.readline()
                    os.kill(pid, signal.SIGKILL)
            print(os.waitstatus_to_exitcode(ended[1]), flush=True)


def _prepare(order):
    for descriptor, path in enumerate([os.devnull, *order["files"]]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC), descriptor)
    os.environ.clear()
    os.environ.update(order["env"])
    tempfile.tempdir = None
    sys.dont_write_bytecode = True
    if order["largest_file"]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (order["largest_file"],) * 2)
    steps = count(1)

    def watch(event, details):
        changes = event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
        if changes and next(steps) == order["step"]:
            os.kill(os.getpid(), signal.SIGKILL)

    if order["step"]:
        sys.addaudithook(watch)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
