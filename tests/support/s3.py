"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on PATH."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pytest

BUCKET = "shardwell"
_ACTIONS = {"writer": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
_START_SECONDS = 120
_CLAIMS = []


@dataclass(frozen=True)
class S3:
    endpoint: str
    url: str = f"s3://{BUCKET}"

    def environment(self, user="writer"):
        """What s3fs needs to reach this server and no other. The user "reader" may not write."""
        return {
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": f"{user}-secret",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def filesystem(self):
        """The test's own client, which does not depend on the environment."""
        import s3fs

        return s3fs.S3FileSystem(
            key="writer",
            secret="writer-secret",
            endpoint_url=self.endpoint,
            client_kwargs={"region_name": "us-east-1"},
            use_listings_cache=False,
        )


@contextmanager
def s3_server():
    """Gives an `S3` with one empty bucket. Skips the test where SeaweedFS or s3fs is not installed."""
    pytest.importorskip("s3fs")
    if not (weed := shutil.which("weed")):
        pytest.skip("weed (SeaweedFS) is not on PATH")
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    with tempfile.TemporaryDirectory(prefix="s3-") as folder:
        log = Path(folder, "weed.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [weed, "server", *_flags(Path(folder), ports)], cwd=folder, stdout=output, stderr=output
            )
        try:
            server = S3(f"http://127.0.0.1:{ports['s3.port']}")
            _make_bucket(server, ports["s3.port"], process, log)
            yield server
        finally:
            process.kill()  # It takes half a minute to obey SIGTERM.
            process.wait()


def _flags(folder, ports):
    identities = [
        {
            "name": user,
            "credentials": [{"accessKey": user, "secretKey": f"{user}-secret"}],
            "actions": actions,
        }
        for user, actions in _ACTIONS.items()
    ]
    (folder / "users.json").write_text(json.dumps({"identities": identities}))
    flags = {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 100,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "users.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    return [f"-{name}={value}" for name, value in (flags | ports).items()]


def free_ports(count):
    """For programs that cannot take port 0. Nothing else takes these before they are bound: the system
    hands out only higher ones, and other test processes find them claimed."""
    return list(islice(filter(_claim, range(20_000, 32_768)), count))


def _claim(port):
    """The UDP port of the same number is the claim. It lasts as long as this process."""
    claim = socket.socket(type=socket.SOCK_DGRAM)
    try:
        claim.bind(("127.0.0.1", port))
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        claim.close()
        return False
    _CLAIMS.append(claim)
    return True


def _make_bucket(server, port, process, log):
    """The gateway answers before the volume server can take a file, so one is written to be sure."""
    deadline, problem = time.monotonic() + _START_SECONDS, None
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            fs = server.filesystem()
            if not fs.exists(BUCKET):
                fs.call_s3("create_bucket", Bucket=BUCKET)
            fs.pipe_file(f"{BUCKET}/ready", bytes(1 << 16))
            fs.rm_file(f"{BUCKET}/ready")
            return
        except OSError as error:
            problem = error
            time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start ({problem}):\n{log.read_text()[-3000:]}")
