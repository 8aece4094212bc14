"""Where a command sends its token."""

import socket
import ssl
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.serving import carto_command

GRAPH = Path(__file__).parents[2] / "examples/server.json"
HEALTHY = b'{"verdict": "healthy", "findings": [], "not_checked": []}'
TOKEN, SENT = {"CARTO_TOKEN": "sesame"}, ["Bearer sesame"]


@pytest.fixture
def listen():
    """Starts a stand-in server, and returns its address and the credentials that it gets."""

    def listen(status=200, body=None, location=""):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                seen.extend(self.headers.get_all("Authorization", ()))
                self.send_response(status)
                self.send_header("Location", location)
                self.end_headers()
                is_check = self.path == "/v1/check"
                self.wfile.write(body or (HEALTHY if is_check else GRAPH.read_bytes()))

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return f"127.0.0.1:{server.server_port}", seen

    with ExitStack() as stack:
        yield listen


def test_a_certificate_option_means_https(listen, monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_: None)
    address, seen = listen()
    result = carto_command("show", "--url", address, "--ca-cert", "ca.pem", env=TOKEN)
    assert (result.exit_code, f"https://{address}" in result.output, seen) == (1, True, [])


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_the_token_goes_to_another_host_in_clear_only_on_request(listen, monkeypatch, scheme):
    monkeypatch.setattr(socket.socket, "getpeername", lambda _: ("192.0.2.1", 80))
    address, seen = listen()
    assert (carto_command("show", "--url", scheme + address, env=TOKEN).exit_code, seen) == (0, [])
    address, seen = listen(401, b'{"detail": "no"}')
    asking = "show", "--url", scheme + address
    assert ("--allow-cleartext" in carto_command(*asking, env=TOKEN).output, seen) == (True, [])
    carto_command(*asking, "--allow-cleartext", env=TOKEN)
    assert seen == SENT


def test_no_redirect_or_proxy_gets_the_token(listen):
    other, leaked = listen()
    address, seen = listen(307, b"moved", f"http://{other}/v1/graph")
    result = carto_command("show", "--url", address, env=TOKEN | {"http_proxy": f"http://{other}"})
    assert (result.exit_code, seen, leaked) == (1, SENT, [])


def test_no_message_shows_the_token(listen):
    address, _ = listen(502, b"bad header: Bearer sesame")
    for url in (address, f"http://ann:sesame@{address}", f"http://{address}/?token=sesame"):
        result = carto_command("show", "--url", url, env=TOKEN)
        assert (result.exit_code, "sesame" in result.output) == (1, False)


@pytest.mark.parametrize(
    ("command", "usual", "counts"),
    [
        ("diff {a} {b}", None, [0, 0]),
        ("diff {a} {b}", "{b}/", [0, 1]),
        ("diff {a} {b} --token-for {a}", "{b}", [1, 0]),
        ("diff {a} {b} --token-for {a} --token-for {b}", None, [1, 1]),
        ("diff {a}/v1/cluster/hosts/n1 {a}/v1/cluster/hosts/n2", None, [2, 0]),
        ("diff {file} {b}", None, [0, 1]),
        ("diff {file} {b}", "{a}", [0, 0]),
        ("check --url {a} --expect {b}", None, [2, 0]),
        ("check --input {file} --expect {b}", None, [0, 1]),
        ("check --input {file} --expect {b}", "{a}", [0, 0]),
    ],
)
def test_of_two_servers_only_its_own_gets_the_token(listen, command, usual, counts):
    (a, seen_by_a), (b, seen_by_b) = listen(), listen()
    places = {"a": f"http://{a}", "b": f"http://{b}", "file": GRAPH}
    variables = TOKEN | {"CARTO_URL": usual and usual.format(**places)}
    result = carto_command(*(word.format(**places) for word in command.split()), env=variables)
    assert (result.exit_code, [len(seen_by_a), len(seen_by_b)]) == (0, counts), result.output
