"""Clients that dawdle or flood, against a real server with small limits."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from tests.support.shared import ROOT

IMPATIENT_SERVER = """
from carto.api.network import connection
from carto.cli import main
connection.PATIENCE_S = 0.3
main(["serve", "--port", "0", "--input", "examples/server.json"])
"""
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def port():
    command = [sys.executable, "-c", IMPATIENT_SERVER]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as server:
        yield int(server.stderr.readline().rpartition(":")[2])
        server.terminate()
        assert server.stderr.read() == ""


def exchange(port, data):
    """All that the server sends before it hangs up, which it must."""
    received = b""
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        client.sendall(data)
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


def test_a_large_body_is_no_header(port):
    body = b'{"ranks": 1}' + b" " * 900_000
    head = b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    assert exchange(port, head + body + HEALTH).count(b"200 OK") == 2


def test_nonsense_gets_a_problem(port):
    assert b"application/problem+json" in exchange(port, b"\x16\x03\x01 not HTTP\r\n\r\n")


def test_a_client_that_stops_reading_is_dropped(port):
    with socket.create_connection(("127.0.0.1", port), timeout=20) as client:
        client.sendall(HEALTH.replace(b"/healthz", b"/v1/graph") * 100)
        time.sleep(2)
        received = 0
        with suppress(ConnectionError):
            while chunk := client.recv(1 << 20):
                received += len(chunk)
    assert received < 50 * (ROOT / "examples/server.json").stat().st_size


def test_an_offer_of_http2_costs_no_body(port):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    head = b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nContent-Length: 12\r\n" + offer
    assert exchange(port, head + b'\r\n{"ranks": 1}').startswith(b"HTTP/1.1 200")


def test_a_client_that_sends_too_much_still_reads_why(port):
    with pytest.raises(HTTPError) as refusal:
        urlopen(f"http://127.0.0.1:{port}/v1/plan", b" " * (65 << 20))
    assert (refusal.value.code, b"larger than" in refusal.value.read()) == (413, True)
