"""A real server's addresses, its rotating secrets, and `carto ping`."""

import os
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack

import httpx2 as httpx
import pytest

from carto.api.listener import Listener
from carto.cli import client
from tests.support.serving import carto_command, running_server
from tests.support.shared import needs_programs
from tests.support.watching import seconds_until

pytestmark = needs_programs("openssl")


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    """Two self-signed certificates, each with its key."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    paths = [tmp_path_factory.mktemp("pem") / name for name in ("old", "new")]
    for path in paths:
        subject = f"-subj /CN={path.name} -addext subjectAltName=IP:127.0.0.1"
        path.write_bytes(subprocess.check_output(f"{request} {subject}".split()))
    return paths


def mount(folder, **files):
    """Replace the files as the kubelet does: each links into ..data, and that link is swapped."""
    (version := folder / os.urandom(4).hex()).mkdir()
    for name, content in files.items():
        (version / name).write_text(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..new").symlink_to(version)
    (folder / "..new").replace(folder / "..data")


def test_a_token_rotates_and_a_broken_one_does_not(server_root, tmp_path):
    def status(token):
        return httpx.get(f"{url}/v1/nodes/gpu0", headers={"Authorization": token}).status_code

    mount(tmp_path, token="old")
    with running_server("-i", server_root, "--token-file", tmp_path / "token") as (process, url):
        assert status("Bearer old") == 200
        mount(tmp_path, token="new")
        seconds_until(lambda: status("Bearer new") == 200, 10)
        assert "reloaded the token" in process.stderr.readline()
        for broken in ({"token": ""}, {"token": "two\nsecrets"}, {}):
            mount(tmp_path, **broken)
            said = process.stderr.readline()
            assert ("keeping the last token" in said, "secrets" in said) == (True, False)
            assert list(map(status, ["Bearer new", "Bearer old", "Bearer"])) == [200, 401, 401]
        process.send_signal(signal.SIGHUP)
        assert "keeping the last token" in process.stderr.readline()


def test_a_token_from_a_pipe_is_read_once(server_root):
    reading, writing = os.pipe()
    os.write(writing, b"sesame")
    os.close(writing)
    with running_server("-i", server_root, "--token-file", "/dev/stdin", stdin=reading) as running:
        process, url = running
        os.close(reading)
        process.send_signal(signal.SIGHUP)
        assert carto_command("show", "--url", url, env={"CARTO_TOKEN": "sesame"}).exit_code == 0


def test_certificates_rotate_and_broken_ones_do_not(server_root, tmp_path, pems):
    def admitted(authority, certificate):
        options = "--ca-cert", authority, "--client-cert", certificate
        return carto_command("find", "gpu0", "--url", address, *options).exit_code == 0

    def session_of_old_client(session=None):
        with (
            socket.create_connection(("127.0.0.1", int(address.partition(":")[2]))) as plain,
            context.wrap_socket(plain, session=session) as connection,
        ):
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            if not connection.recv(100):
                raise ConnectionError
            return connection.session

    old, new = pems
    context = ssl._create_unverified_context(certfile=old)
    mount(tmp_path, own=old.read_text(), ca=old.read_text())
    options = "--tls-cert", tmp_path / "own", "--client-ca", tmp_path / "ca"
    with running_server("-i", server_root, *options) as (process, url):
        address = url.removeprefix("https://")
        assert (admitted(old, old), admitted(old, new)) == (True, False)
        session = session_of_old_client()
        mount(tmp_path, own=new.read_text(), ca=new.read_text())
        seconds_until(lambda: admitted(new, new), 10)
        assert "reloaded the certificates" in process.stderr.readline()
        with pytest.raises((ssl.SSLError, ConnectionError)):
            session_of_old_client(session)
        for own, ca in (("", old.read_text()), (old.read_text(), "")):
            mount(tmp_path, own=own, ca=ca)
            assert "keeping the last certificates" in process.stderr.readline()
            assert (admitted(new, new), admitted(new, old)) == (True, False)


@pytest.mark.parametrize("more", [[], ["--client-ca"], ["--unix-socket"]])
def test_ping_fails_a_frozen_tls_server(server_root, tmp_path, pems, monkeypatch, more):
    monkeypatch.setattr(client, "PING_TIMEOUT_S", 2, raising=False)
    values = {"--tls-cert": pems[0], "--client-ca": pems[1], "--unix-socket": tmp_path / "s"}
    options = [f"{flag}={values[flag]}" for flag in ["--tls-cert", *more]]
    with running_server("-i", server_root, *options) as (process, url):
        options += [f"--port={url.rpartition(':')[2]}"] if url.startswith("https") else []
        assert carto_command("ping", *options).exit_code == 0
        process.send_signal(signal.SIGSTOP)
        frozen = carto_command("ping", *options)
        process.send_signal(signal.SIGCONT)
        assert (frozen.exit_code, "timed out" in frozen.output) == (1, True)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")
@pytest.mark.parametrize("host", ["::", "localhost"])
def test_both_families_are_served(host, monkeypatch):
    def resolve(name, *arguments, **options):
        names = ["::1", "127.0.0.1", "127.0.0.1"] if name == "localhost" else [name]
        return [found for one in names for found in getaddrinfo(one, *arguments, **options)]

    getaddrinfo = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    with Listener(host=host, port=0).listen() as (_, url), ExitStack() as stack:
        port = int(url.rpartition(":")[2])
        reached = [socket.create_connection((ip, port)) for ip in ("127.0.0.1", "::1")]
        assert {stack.enter_context(one).family for one in reached} == {
            socket.AF_INET,
            socket.AF_INET6,
        }


def test_a_kernel_without_ipv6_serves_ipv4(monkeypatch):
    def without_ipv6(address, family, **options):
        if family == socket.AF_INET6:
            raise OSError(97, "Address family not supported by protocol")
        return create_server(address, **options)

    create_server = socket.create_server
    monkeypatch.setattr(socket, "create_server", without_ipv6)
    with Listener(host="::", port=0).listen() as (sockets, _):
        assert [one.family for one in sockets] == [socket.AF_INET]
    assert "not supported" in carto_command("serve", "--host", "::1", "--port", 0).output


def test_a_token_on_a_network_without_tls_is_warned_of(caplog):
    Listener(host="0.0.0.0", token="sesame", tls_cert="a.pem").access()
    assert caplog.text == ""
    Listener(host="0.0.0.0", token="sesame").access()
    assert "in clear" in caplog.text
