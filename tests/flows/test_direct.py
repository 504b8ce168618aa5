"""Which addresses pass a proxy by. `test_alone` and `test_up` run whole syncs behind one."""

import os

import httpx
import pytest
from websockets.proxy import get_proxy
from websockets.uri import parse_uri

import shardwell
from shardwell.tasks.direct import no_proxy_for, reach_directly
from tests.support.company_proxy import proxy_to
from tests.support.host import serving


@pytest.fixture
def environ(monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "proxy" not in k.lower()})
    return os.environ


@pytest.mark.parametrize("given", [{}, {"NO_PROXY": "localhost"}, {"no_proxy": "a.example, fd00::/8,::1"}])
def test_only_the_servers_port_is_reached_directly(environ, tmp_path, given):
    with serving(tmp_path) as server, serving(tmp_path) as upstream, proxy_to(upstream.url) as proxy:
        environ |= {"HTTP_PROXY": proxy.url} | given
        for _ in range(2):
            reach_directly(f"{server.url}/api")

        for one in (server, upstream):
            httpx.get(f"{one.url}/file")

        assert (proxy.passed, proxy.refused, len(server.requests)) == (["/file"], [], 1)
        proxies = [get_proxy(parse_uri(one.url.replace("http", "ws"))) for one in (server, upstream)]
        assert proxies == [None, proxy.url]
        assert environ["no_proxy"].count("127.0.0.1") == 1


@pytest.mark.parametrize(
    ("variables", "url", "expected"),
    [
        ({}, "http://127.0.0.1:4200/api", None),
        ({"HTTP_PROXY": "p"}, "https://prefect.example/api", None),
        ({"HTTP_PROXY": "p", "NO_PROXY": "*"}, "http://127.0.0.1:4200/api", None),
        ({"ALL_PROXY": "p", "NO_PROXY": "a"}, "http://me:secret@localhost:4200/api", "a,localhost:4200"),
        ({"HTTP_PROXY": "p"}, "http://[::1]:4200/api", "all://[::1]:4200,::1:4200"),
        ({"NO_PROXY": "10.0.0.0/8,fd00::/8"}, "https://prefect.example/api", "10.0.0.0/8,all://[fd00::]/8"),
    ],
)
def test_what_is_exempted(environ, variables, url, expected):
    environ |= variables
    assert no_proxy_for(url) == expected
    environ |= {"no_proxy": expected} if expected else {}
    httpx.Client().close()


def test_a_server_that_the_proxy_cannot_reach_names_no_proxy(environ, tmp_path):
    with serving(tmp_path) as upstream, proxy_to(upstream.url) as proxy:
        environ |= proxy.environment() | {"PREFECT_API_URL": "http://prefect.invalid:4200/api"}
        with pytest.raises(shardwell.ShardwellError, match=r"add prefect\.invalid to NO_PROXY"):
            shardwell.sync("dolma", mirror=upstream.url)
    assert proxy.refused
