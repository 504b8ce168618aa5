"""Proxies and private CAs. Every host here is on loopback, and no name is looked up."""

import os
import shutil
import ssl
import subprocess
import sys
from dataclasses import replace

import httpx
import pytest

from shardwell.transfer import client
from shardwell.transfer.proxies import proxy_for
from tests.support.corpus import DATASET, failure, stored_rows, sync
from tests.support.host import serving, status
from tests.support.s3 import free_ports


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(client, "_clients", {})


@pytest.mark.parametrize(
    ("entry", "direct", "proxied"),
    [
        ("10.0.0.0/8", "10.200.3.4:8080", "11.0.0.1"),
        ("10.1.2.3/8", "10.9.9.9", "data.example"),
        ("fd00::/8", "[fd12::1]:81", "[fe80::1]"),
        ("[fd00::]/8", "[fd12::1]", "10.0.0.1"),
        ("::1", "[::1]:9000", "[::2]"),
        ("corp.example", "s3.CORP.example", "othercorp.example"),
        (".corp.example", "s3.corp.example", "corp.example.org"),
        ("*.corp.example", "s3.corp.example", "example"),
        ("s3.example:9000", "s3.example:9000", "s3.example:9001"),
        ("http://s3.example", "s3.example", "s4.example"),
    ],
)
def test_what_no_proxy_covers(entry, direct, proxied):
    proxies = {"http": "proxy.example:3128", "no": f"localhost, {entry},,"}
    found = [proxy_for(httpx.URL(f"http://{host}/a"), proxies) for host in (direct, proxied)]
    assert found == [None, "http://proxy.example:3128"]
    assert proxy_for(httpx.URL(f"http://{proxied}"), proxies | {"no": f"{entry},*"}) is None


@pytest.mark.parametrize(
    ("no_proxy", "proxied"), [("fd00::/8,10.0.0.0/8", True), ("::1/128,127.0.0.0/8", False)]
)
def test_downloads_follow_the_ranges(corpus, host, monkeypatch, no_proxy, proxied):
    with serving(corpus.root) as proxy:
        proxy.always("*", lambda own, r: own.honest(replace(r, path=r.path.removeprefix(f"{host.url}/"))))
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        sync(host.url)
    assert (bool(proxy.requests), bool(host.requests)) == (proxied, not proxied)
    assert stored_rows() == corpus.rows()


def test_a_proxy_that_is_down_is_named_without_its_password(host, monkeypatch):
    [port] = free_ports(1)
    monkeypatch.setenv("HTTP_PROXY", f"http://me:hunter2@127.0.0.1:{port}")
    message = failure(host.url)
    assert f"the proxy http://127.0.0.1:{port} (check HTTP_PROXY" in message and "hunter" not in message


def test_a_proxy_that_wants_a_login_says_so(host, monkeypatch):
    host.always("*", status(407))
    monkeypatch.setenv("HTTP_PROXY", host.url)
    assert "The proxy wants a login" in failure(host.url)


@pytest.fixture
def tls(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -addext"
    arguments = [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", *arguments], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls


def test_a_private_ca_is_named_as_the_cause_and_then_trusted(corpus, tls, tmp_path, monkeypatch):
    with serving(corpus.root, tls=tls) as host:
        message = failure(host.url)
        assert "SSL_CERT_FILE" in message and "self-signed" in message and "later" not in message
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        client._clients.clear()
        sync(host.url)
    assert stored_rows() == corpus.rows()


ASK_THE_HUB = """
import sys, time
from shardwell.cli.main import run
time.sleep = lambda seconds: None  # huggingface_hub tries again for half a minute.
for target in sys.argv[1:]:
    run(["sync", target, "--inline"])
"""


def test_a_private_ca_is_named_for_all_that_is_asked_of_the_hub(corpus, tls, tmp_path):
    sync(corpus.root)
    steps = {"tokens": 'use = "tokenize", tokenizer = "a/b"', "en": 'use = "language", model = "hf:a/b/c"'}
    for name, step in steps.items():
        (tmp_path / f"{name}.toml").write_text(f'name = "{name}"\nfrom = "{DATASET}"\nstep = [{{ {step} }}]')
    with serving(corpus.root, tls=tls) as host:
        env = os.environ | {"HF_ENDPOINT": host.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "0"}
        command = [sys.executable, "-c", ASK_THE_HUB, "hf:a/b", "tokens.toml", "en.toml"]
        said = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True).stderr
    assert said.count("set SSL_CERT_FILE") == 3, said
