"""Clients that stall or send too much, against a real server with small limits."""

import json
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPSConnection, IncompleteRead
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
import pytest

from tests.support.serving import running_python
from tests.support.shared import ROOT

SERVER = """
import sys
from carto.api import memory, server, uvicorn_patches
from carto.cli import main
%s
main(["serve", "--port", "0", "--input", "examples/server.json", *sys.argv[1:]])
"""
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@contextmanager
def server_with(setting, *options):
    """Yields its port, or the path of its socket."""
    with running_python("-c", SERVER % setting, *options, cwd=ROOT) as (server, url):
        yield url.rpartition(":")[2]
        server.terminate()
        assert server.stderr.read() == ""


@pytest.fixture(scope="module")
def port():
    with server_with("uvicorn_patches.STALL_TIMEOUT_S = 0.3") as port:
        yield int(port)


def exchange(port, *pieces):
    """All that the server sends before it hangs up, which it must."""
    received = b""
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        with suppress(ConnectionError):
            for piece in pieces:
                client.sendall(piece)
                time.sleep(0.02)  # so that the server reads each on its own
        with suppress(ConnectionError):
            while chunk := client.recv(1 << 16):
                received += chunk
    return received


@pytest.mark.parametrize(
    ("sent", "answers"), [(b"", 0), (HEALTH[:20], 0), (HEALTH + HEALTH[:20], 1)]
)
def test_a_client_that_never_finishes_its_request_is_dropped(port, sent, answers):
    assert exchange(port, sent).count(b"200 OK") == answers


def test_endless_headers_are_refused(port):
    answer = exchange(port, HEALTH[:-2] + b"X: " + b"y" * 62_000)
    assert answer.startswith(b"HTTP/1.1 431")
    assert b"longer than 61,440 bytes" in answer
    assert b"urn:carto:error:headers-too-large" in answer


@pytest.mark.parametrize(("size", "status"), [(61_440, 200), (61_441, 431), (100 << 10, 431)])
def test_complete_headers_are_held_to_the_limit(port, size, status):
    head = (HEALTH[:-2] + b"X: ").ljust(size - 4, b"y") + b"\r\n\r\n"
    assert exchange(port, head).startswith(b"HTTP/1.1 %d" % status)


def test_endless_trailers_are_refused(port):
    head = b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert exchange(port, head + b"0\r\n" + b"X: y\r\n" * 12_000).startswith(b"HTTP/1.1 431")


def test_deep_pipelining_is_answered_in_full(port):
    assert exchange(port, HEALTH * 10_000).count(b"200 OK") == 10_000


def test_too_many_headers_are_refused(port):
    assert exchange(port, HEALTH[:-2] + b"X:y\r\n" * 600 + b"\r\n").startswith(b"HTTP/1.1 431")


def test_unfinished_requests_are_limited_in_total():
    limits = "uvicorn_patches.MAX_BUFFERED_BYTES = 50_000; uvicorn_patches.STALL_TIMEOUT_S = 600"
    with server_with(limits) as port:
        # These 2 KB become 60 KB of Python's objects.
        assert exchange(int(port), HEALTH[:-2] + b"X:y\r\n" * 400).startswith(b"HTTP/1.1 429")


def test_a_large_body_is_no_header(port):
    body = b'{"ranks": 1}' + b" " * 900_000
    head = b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    assert exchange(port, head + body + HEALTH).count(b"200 OK") == 2


def test_nonsense_gets_a_problem(port):
    answer = exchange(port, b"\x16\x03\x01 not HTTP\r\n\r\n")
    assert b"application/problem+json" in answer
    assert b"urn:carto:error:bad-http" in answer


def test_a_client_that_stops_reading_is_dropped(port):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        client.sendall(HEALTH.replace(b"/healthz", b"/v1/graph") * 100)
        time.sleep(2)
        received = 0
        with suppress(ConnectionError):
            while chunk := client.recv(1 << 20):
                received += len(chunk)
    assert received < 50 * (ROOT / "examples/server.json").stat().st_size


@pytest.mark.parametrize("upgrade", [b"Upgrade: h2c", b"upgrade: h2c", b"UPGRADE:websocket"])
@pytest.mark.parametrize("cut", [0, 110, -5])
def test_an_offer_to_upgrade_costs_no_body(port, upgrade, cut):
    head = b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nContent-Length: 12\r\n"
    head += b"Connection: Upgrade, HTTP2-Settings\r\n%s\r\nHTTP2-Settings: AAMAAABk\r\n" % upgrade
    request = head + b'\r\n{"ranks": 1}'
    assert exchange(port, request[:cut], request[cut:] + HEALTH).count(b"200 OK") == 2


def test_a_client_that_sends_too_much_still_reads_why(port):
    with pytest.raises(HTTPError) as refusal:
        urlopen(f"http://127.0.0.1:{port}/v1/plan", b" " * (65 << 20))
    assert (refusal.value.code, b"larger than" in refusal.value.read()) == (413, True)


def test_unread_answers_past_the_limit_drop_the_reader_that_waited_longest(tmp_path):
    limits = "memory.MAX_UNREAD_BYTES = 1 << 20; uvicorn_patches.STALL_TIMEOUT_S = 600"
    # The kernel buffers megabytes for TCP, but only about 200 KB for a Unix socket.
    with (
        server_with(limits, "--unix-socket", tmp_path / "s") as path,
        closing(HTTPConnection("localhost")) as first,
        closing(HTTPConnection("localhost")) as second,
    ):
        responses = []
        for connection in (first, second):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(path)
            connection.request("POST", "/v1/cart/coords", '{"cart": {"dims": [400, 400]}}')
            responses.append(connection.getresponse())
        assert len(responses[1].read()) > 1 << 20
        with pytest.raises((ConnectionError, IncompleteRead)):
            responses[0].read()


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        HEALTH[:20],
        HEALTH,
        b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
    ],
)
def test_idle_connections_make_room(sent):
    with server_with("server.MAX_CONNECTIONS = 8") as port, ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(socket.create_connection(("127.0.0.1", int(port)))).sendall(sent)
            time.sleep(0.01)
        assert urlopen(f"http://127.0.0.1:{port}/healthz").status == 200


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The server's options, and a client's context."""
    folder = tmp_path_factory.mktemp("tls")
    key, cert = folder / "key", folder / "cert"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", cert], check=True)
    return ("--tls-cert", cert, "--tls-key", key), ssl.create_default_context(cafile=cert)


def test_tls_connections_keep_no_large_answer_and_delay_no_exit(tls):
    options, context = tls
    with (
        running_python("-c", SERVER % "", *options, cwd=ROOT) as (server, url),
        ExitStack() as stack,
    ):
        answers, resident = set(), []
        for _ in range(40):
            client = HTTPSConnection("localhost", int(url.rpartition(":")[2]), context=context)
            stack.enter_context(closing(client)).request("GET", "/v1/matrix?rows=cpu")
            answers.add(client.getresponse().read())
            resident.append(psutil.Process(server.pid).memory_info().rss)
        (answer,) = answers
        assert len(answer) > 1 << 20
        assert json.loads(answer)
        assert resident[-1] - resident[0] < 10 * len(answer)
        server.terminate()
        assert server.stderr.read() == ""  # uvicorn logs it when its patience runs out


def test_unread_tls_answers_count_towards_the_limit(tls, tmp_path):
    options, context = tls
    limits = "memory.MAX_UNREAD_BYTES = 2 << 20; uvicorn_patches.STALL_TIMEOUT_S = 600"
    with server_with(limits, "--unix-socket", tmp_path / "s", *options), ExitStack() as stack:
        responses = []
        for _ in range(3):
            client, wire = HTTPConnection("localhost"), socket.socket(socket.AF_UNIX)
            wire.connect(str(tmp_path / "s"))
            client.sock = context.wrap_socket(wire, server_hostname="localhost")
            stack.enter_context(closing(client)).request("GET", "/v1/matrix?rows=cpu")
            responses.append(client.getresponse())
        assert len(responses[-1].read()) > 1 << 20
        with pytest.raises((OSError, IncompleteRead)):
            responses[0].read()


def test_sighup_while_stopping_does_not_kill():
    with running_python("-c", SERVER % "", cwd=ROOT) as (server, url):
        urlopen(f"{url}/healthz").close()
        server.terminate()
        while server.poll() is None:
            server.send_signal(signal.SIGHUP)
            time.sleep(0.005)
        assert server.returncode == 0


def test_connections_that_never_start_tls_make_room(tls):
    options, context = tls
    with (
        server_with("uvicorn_patches.MAX_TLS_CONNECTIONS = 4", *options) as port,
        ExitStack() as stack,
    ):
        address = "127.0.0.1", int(port)
        first, *_ = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(9)]
        assert first.recv(1) == b""
        assert urlopen(f"https://localhost:{port}/healthz", context=context).status == 200


def test_a_connection_past_the_limit_gets_a_problem_if_none_is_idle():
    with (
        server_with("server.MAX_CONNECTIONS = 2") as port,
        urlopen(f"http://127.0.0.1:{port}/v1/events"),
    ):
        answer = exchange(int(port), HEALTH)
    assert answer.startswith(b"HTTP/1.1 503")
    assert b"urn:carto:error:too-many-connections" in answer


def test_a_connection_that_is_idle_after_its_answer_is_closed():
    with server_with("uvicorn_patches.STALL_TIMEOUT_S = 600") as port:
        assert exchange(int(port), HEALTH).count(b"200 OK") == 1
