"""Who is sent which secret, and where none may show."""

import base64
import logging

import httpx
import pyarrow.parquet as pq
import pytest

import shardwell
from shardwell.cli.main import run
from shardwell.transfer import client
from tests.support.corpus import DATASET, failure, stored_rows, sync
from tests.support.host import cut, redirect, serving, status

A = "web/a.json.gz"


class ToLoopback(httpx.HTTPTransport):
    """Whatever a URL names, the request goes to the test's own host. No name is looked up."""

    def __init__(self, host):
        super().__init__()
        self.url = httpx.URL(host.url)

    def handle_request(self, request):
        url = self.url.copy_with(raw_path=request.url.raw_path)
        return super().handle_request(httpx.Request(request.method, url, headers=request.headers))


def tokens_sent(host, url):
    with client.new_client(ToLoopback(host)) as own, pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "_shared_client", lambda: own)
        with client.request("GET", url):
            return [request.headers.get("authorization") for request in host.requests]


@pytest.fixture
def logged_in(tmp_path, monkeypatch):
    """As `hf auth login` leaves it."""
    (tmp_path / "token").write_text("hf_saved\n")
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "token"))


@pytest.mark.parametrize(
    ("origin", "sent"),
    [
        ("https://huggingface.co", "Bearer hf_hunter2"),
        ("http://huggingface.co", None),
        ("https://huggingface.co.other.example", None),
        ("https://other.example/huggingface.co", None),
        ("https://cdn.huggingface.co", None),
    ],
)
def test_the_hub_token_goes_to_the_hub_alone(host, monkeypatch, origin, sent):
    monkeypatch.setenv("HF_TOKEN", "hf_hunter2\n")
    assert tokens_sent(host, f"{origin}/{A}") == [sent]


def test_the_hub_token_does_not_follow_a_redirect(host, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_hunter2")
    hops = [
        "https://huggingface.co",
        "https://cdn.example",
        "https://huggingface.co",
        "http://huggingface.co",
    ]
    host.script(A, *map(redirect, hops))
    token = "Bearer hf_hunter2"
    assert tokens_sent(host, f"https://huggingface.co/{A}") == [token, token, None, None, None]


@pytest.mark.parametrize(
    ("variable", "implicit", "sent"),
    [("", True, "Bearer hf_saved"), ("hf_set", True, "Bearer hf_set"), ("", False, None)],
)
def test_the_token_of_a_login_is_used(host, logged_in, monkeypatch, variable, implicit, sent):
    monkeypatch.setenv("HF_TOKEN", variable)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", not implicit)
    assert tokens_sent(host, f"https://huggingface.co/{A}") == [sent]


def test_the_hub_of_hf_endpoint_gets_the_token_and_its_storage_does_not(corpus, host, logged_in, monkeypatch):
    with serving(corpus.root) as hub:
        monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}/")
        hub.script(A, status(401))
        assert "hf auth login" in failure(hub.url)
        hub.always(A, redirect(host.url))
        sync(hub.url)
    assert {request.headers["authorization"] for request in hub.requests} == {"Bearer hf_saved"}
    assert [request.headers.get("authorization") for request in host.requests] == [None]
    assert stored_rows() == corpus.rows()


def test_a_malformed_token_is_not_quoted(host, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_hunter2 more")
    with pytest.raises(shardwell.UsageError, match="HF_TOKEN") as caught:
        tokens_sent(host, f"https://huggingface.co/{A}")
    assert "hunter2" not in str(caught.value)


def test_a_mirror_gets_its_own_password_and_no_other_host_does(corpus, host, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    with serving(tmp_path / "empty") as front:
        front.always("*", redirect(host.url))
        sync(front.url.replace("://", "://me:hunter%2F2@") + "/?token=abc")
    basic = "Basic " + base64.b64encode(b"me:hunter/2").decode()
    assert {(r.headers["authorization"], r.query) for r in front.requests} == {(basic, "token=abc")}
    assert not any("authorization" in request.headers for request in host.requests)
    assert stored_rows() == corpus.rows()


@pytest.mark.parametrize(
    "fault",
    [status(404), status(403), status(500), status(429, {"Retry-After": "0"}), cut(0), status(200, body=b"")],
)
def test_no_secret_reaches_a_message_a_log_or_the_store(host, store, caplog, capsys, fault):
    caplog.set_level(logging.DEBUG)
    host.script("urls/*", status(302, {"Location": "/urls/v1_7.txt?X-Amz-Signature=hunter4"}))
    host.always(A, fault)
    mirror = host.url.replace("://", "://me:hunter2@") + "?access_token=hunter3"
    arguments = ["sync", DATASET, "--mirror", mirror, "--inline", "--keep-downloads"]
    assert run([*arguments, "--json"]) == 1
    assert run([*arguments, "--max-failed-shards", "1"]) == 0
    printed = "".join(capsys.readouterr())
    assert A in printed and "HTTP Request" in caplog.text
    assert "hunter" not in printed + caplog.text
    for file in filter(lambda path: path.is_file(), store.rglob("*")):
        content = pq.read_table(file).to_pylist() if file.suffix == ".parquet" else file.read_bytes()
        assert "hunter" not in f"{file.relative_to(store)} {content}"


def test_a_password_that_breaks_its_url_is_not_quoted(host):
    message = failure(host.url.replace("://", "://me:hunter/2@"))
    assert "%2F" in message and "hunter" not in message
