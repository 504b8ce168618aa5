import json
import re

import pytest

from tests.production.topology import INFRA, SECRETS, compose_config
from tests.support.platform import ROOT


@pytest.mark.slow
def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    done = compose_config(**SECRETS)

    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    published = {(name, port["host_ip"]) for name, one in services.items() for port in one.get("ports", [])}
    assert published == {("prefect", "127.0.0.1"), ("s3", "127.0.0.1")}
    for name in ("flow-worker", "dask-worker"):
        written = [volume for volume in services[name]["volumes"] if not volume.get("read_only")]
        assert [(volume["target"], volume.get("source")) for volume in written] == [("/scratch", None)]
    assert services["flow-worker"]["volumes"][1]["source"] == str(ROOT / "examples")


@pytest.mark.slow
@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = compose_config(**{name: value for name, value in SECRETS.items() if name != missing})

    assert done.returncode != 0
    assert missing in done.stderr


def test_the_example_names_every_variable_of_the_compose_file():
    used = set(re.findall(r"\$\{(\w+)", (INFRA / "compose.yaml").read_text()))

    assert used == set(re.findall(r"(?m)^#?(\w+)=", (INFRA / "example.env").read_text()))


def test_the_image_that_runs_has_the_library_that_mindspore_loads():
    last_stage = (INFRA / "Dockerfile").read_text().rpartition("\nFROM ")[2]

    assert re.search(r"apt-get install .*\blibgomp1\b", last_stage.partition("\nUSER ")[0])


@pytest.mark.slow
def test_every_service_that_talks_to_prefect_passes_the_proxy_by():
    services = json.loads(compose_config(**SECRETS, NO_PROXY="corp.example").stdout)["services"]

    for name in ("prefect", "deployer", "flow-worker", "dask-worker"):
        for variable in ("NO_PROXY", "no_proxy"):
            exempt = set(services[name]["environment"][variable].split(","))
            assert exempt >= {"prefect", "s3", "127.0.0.1", "corp.example"}


def test_what_the_image_copies_exists_and_is_in_its_build_context():
    copied = re.findall(r"(?m)^COPY (?:--chmod=\d+ )?([^-.]\S*) ", (INFRA / "Dockerfile").read_text())
    admitted = re.findall(r"(?m)^!(.+)", (INFRA / "Dockerfile.dockerignore").read_text())

    assert copied
    assert all((ROOT / path).exists() for path in copied + admitted)
    assert all(path.startswith(tuple(admitted)) for path in copied)
