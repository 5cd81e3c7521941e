"""Proxies, TLS, headers, and where keys must not appear."""

import contextlib
import logging
import select
import socket
import socketserver
import ssl
import threading
import traceback

import pytest
import trustme

import segue
from tests.servers import free_port
from tests.upstream import KEY, Response, Upstream, fail, sse


@contextlib.contextmanager
def tunnel(port):
    """A SOCKS5 and HTTP CONNECT proxy that takes every name to one loopback port, and lists the names."""
    asked = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            near, first = self.request, self.request.recv(4096)
            if first[0] == 5:
                near.sendall(b"\5\0")
                request = near.recv(4096)
                asked.append(request[5 : 5 + request[4]].decode())
                near.sendall(b"\5\0\0\1" + bytes(6))
            else:
                asked.append(first.split()[1].decode().partition(":")[0])
                near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", asked
        server.shutdown()


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "llm.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Upstream(tls=context) as server:
        server.ca = str(tmp_path / "ca.pem")
        yield server


@pytest.mark.parametrize("how", ["provider", "general", "variable", "system"])
def test_a_private_authority_is_honoured(connect, secure, monkeypatch, how):
    """A private certificate authority is trusted, whichever setting names it."""
    with pytest.raises(segue.NetworkError, match="certificate"):
        connect(secure.config(retry={"attempts": 1})).chat("Hi", model="chat/m")
    if how in ("variable", "system"):
        monkeypatch.setenv("SSL_CERT_FILE", secure.ca)
    settings = {
        "provider": {"providers": {"chat": {"ca": secure.ca}}},
        "general": {"ca": secure.ca},
        "system": {"ca": "system"},
    }
    client = connect(secure.config(**settings.get(how, {})))
    assert client.chat("Hi", model="chat/m").text == client.stream("Hi", model="chat/m").reply.text == "ok"


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
@pytest.mark.parametrize("source", ["config", "HTTPS_PROXY", "all_proxy"])
def test_tls_goes_through_either_kind_of_proxy_which_resolves_the_name(connect, secure, monkeypatch, scheme, source):
    with tunnel(secure.port) as (address, asked):
        proxy = {"proxy": f"{scheme}://{address}"} if source == "config" else {}
        monkeypatch.setenv(source, f"{scheme}://{address}")
        client = connect(providers={"far": {"base_url": "https://llm.test", "ca": secure.ca}}, **proxy)
        assert client.chat("Hi", model="far/m").text == "ok"
        assert asked == ["llm.test"]


@pytest.mark.parametrize(
    ("general", "own", "no_proxy", "expected"),
    [
        ({"mode": "all"}, {"overseas": False}, "", "variable"),
        ({"mode": "all"}, {}, ".test", None),
        ({"url": "http://general:1", "mode": "overseas"}, {}, "", "general"),
        ({"url": "http://general:1", "mode": "overseas"}, {"overseas": False}, "", None),
        ({"mode": "overseas"}, {"overseas": False}, "", None),
        ({"url": "http://general:1", "mode": "off"}, {}, "", None),
        ({"mode": "off"}, {"proxy": "http://own:1"}, "", "own"),
        ({"url": "http://general:1"}, {"proxy": "off"}, "", None),
    ],
)
def test_the_proxy_goes_by_mode_and_provider(connect, monkeypatch, general, own, no_proxy, expected):
    monkeypatch.setenv("HTTPS_PROXY", "variable:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    client = connect(providers={"far": {"base_url": "https://llm.test", **own}}, proxy=general, routes={"r": "far/m"})
    assert client.runtime.snapshot.router.routes.list_targets()[0].endpoint.connection.proxy == (
        expected and f"http://{expected}:1"
    )


def test_loopback_goes_direct_unless_its_provider_names_a_proxy(connect, upstream, monkeypatch):
    dead = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("HTTP_PROXY", f"http://{dead}")
    providers = {"named": {"base_url": f"http://localhost:{upstream.port}"}, "far": {"base_url": "http://llm.test"}}
    providers |= {scheme: {"proxy": f"{scheme}://ada:hunter2@{dead}"} for scheme in ("http", "socks5")}
    client = connect(upstream.config(providers=providers, retry={"attempts": 1}))
    assert client.chat("Hi", model="chat/m").text == client.chat("Hi", model="named/m").text == "ok"
    for name, source in (("far", "HTTP_PROXY"), ("http", "providers.http.proxy"), ("socks5", "providers.socks5.proxy")):
        with pytest.raises(segue.NetworkError, match=f"proxy .*{dead} .from {source}") as caught:
            client.chat("Hi", model=f"{name}/m")
        assert "hunter2" not in str(caught.value)


def test_each_format_has_its_address_and_key_header_and_extra_headers_are_sent(connect, upstream):
    own = {"organization": "org-1", "project": "p-1", "headers": {"X-Team": "a"}, "query": {"api-version": "1"}}
    client = connect(
        upstream.config(providers={"chat": own, "azure": {"api": "openai-responses"}}, retry={"attempts": 1})
    )
    upstream.will(fail(400))
    for name in ("chat", "responses", "claude", "gemini", "azure"):
        with pytest.raises(segue.BadRequestError):
            client.chat("Hi", model=f"{name}/m?x")
    assert [(seen.path, [name for name, value in seen.headers.items() if KEY in value]) for seen in upstream.seen] == [
        ("/chat/completions?api-version=1", ["authorization"]),
        ("/responses", ["authorization"]),
        ("/v1/messages", ["x-api-key"]),
        ("/v1beta/models/m%3Fx:generateContent", ["x-goog-api-key"]),
        ("/responses", ["api-key"]),
    ]
    assert {"openai-organization": "org-1", "openai-project": "p-1", "x-team": "a"}.items() <= upstream.seen[
        0
    ].headers.items()


@pytest.mark.parametrize("model", ["chat/m", "gemini/m"])
@pytest.mark.parametrize(
    "response",
    [
        fail(404, f"No model for the key {KEY}"),
        sse({"error": {"message": f"Bad {KEY}"}}),
        Response([b"x" * 1990 + KEY.encode()], 500),
        Response([], headers={"content-length": f"{KEY}\r\n\0"}),
    ],
    ids=["status", "event", "at the cut", "broken header"],
)
def test_a_key_appears_in_no_error_log_record_or_repr(client, upstream, caplog, model, response):
    upstream.will(response)
    with caplog.at_level(logging.DEBUG), pytest.raises(segue.ProviderError) as caught:
        client.chat("Hi", model=model)
    error = caught.value
    shown = [*traceback.format_exception(error), error, vars(error), error.__context__, error.__cause__, caplog.text]
    assert KEY[:9] not in repr([*shown, client, client.config, client.health(), upstream.seen[0].path])


def test_a_key_is_not_in_a_stored_message(client):
    assert KEY[3:] not in repr(client.chat("Hi", model="chat/m"))


@pytest.mark.parametrize("key", ["sk-a\nX-Other: b", "sk-密钥"])
def test_a_key_that_cannot_be_a_header_is_refused(connect, upstream, key):
    with pytest.raises(segue.ConfigError, match="Copy it again"):
        connect(upstream.config(providers={"chat": {"api_key": key}})).chat("Hi", model="chat/m")
