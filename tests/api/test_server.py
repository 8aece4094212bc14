"""A real `carto serve`."""

import os
import signal
import socket
import ssl
import subprocess
import time

import httpx2 as httpx
import pytest

from tests.support.serving import carto_command, running_server
from tests.support.shared import needs_programs


def test_this_machine_is_served_until_sigterm():
    with running_server() as (process, url):
        assert url.startswith("http://127.0.0.1:")
        nearest = httpx.get(f"{url}/v1/nearest?pid={os.getpid()}&type=memory").json()["nearest"]
        assert nearest[0]["distance"] == 10
        deadline = time.monotonic() + 60
        while not (host := httpx.get(f"{url}/v1/host").json())["processor"]:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert (host["processor"]["architecture"], host["generation"]) == (os.uname().machine, 1)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(10), process.stderr.read()) == (0, "")


def test_the_host_header_is_checked_even_for_a_cached_answer(server_root):
    with running_server("--input", server_root, "--allow-host", "proxy.example") as (_, url):
        for host, status in [
            ("localhost:1", 200),
            ("[::1]", 200),
            ("evil.example", 400),
            ("Proxy.example", 200),
        ]:
            assert httpx.get(f"{url}/v1/nodes/gpu0", headers={"Host": host}).status_code == status


def test_a_token_guards_all_but_health(server_root, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    variables = {"CARTO_INPUT": str(server_root), "CARTO_TOKEN_FILE": str(tmp_path / "token")}
    with running_server(env=os.environ | variables) as (_, url):
        assert (
            "gpu0"
            in carto_command("find", "gpu0", "--url", url, env={"CARTO_TOKEN": "sesame"}).output
        )
        for headers in ({}, {"Authorization": "Bearer sesam"}):
            assert httpx.get(f"{url}/v1/nodes/gpu0", headers=headers).status_code == 401
        assert httpx.get(f"{url}/healthz").status_code == 200


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["--host", "0.0.0.0"], {}, "--allow-anonymous"),
        (["--host", ""], {}, "--allow-anonymous"),
        (["--host", "0.0.0.0"], {"CARTO_TOKEN": " "}, "not empty"),
        (["--host", "0.0.0.0", "--client-ca", "ca.pem"], {}, "need --tls-cert"),
        (["--token-file", ""], {}, "is empty"),
        (["--tls-cert", "missing.pem"], {}, "missing.pem"),
        (["--input", "missing.tar"], {}, "missing.tar: No such file"),
    ],
)
def test_refusals_to_start(arguments, variables, cause):
    result = carto_command("serve", *arguments, env=variables)
    assert (result.exit_code, cause in result.output) == (1, True)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in carto_command("serve", "--port", port).output


def test_a_unix_socket(server_root, tmp_path):
    path = tmp_path / "s"
    with running_server("--input", server_root, "--unix-socket", path) as (_, url):
        assert path.stat().st_mode & 0o777 == 0o660
        assert "PIX" in carto_command("distance", "gpu0", "mlx5_0", "--url", url).output
        assert carto_command("ping", "--unix-socket", path).exit_code == 0
    assert not path.exists()
    assert carto_command("ping", "--unix-socket", path).exit_code == 1


@needs_programs("openssl")
def test_client_certificates(server_root, tmp_path):
    pem = tmp_path / "self-signed.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    subject = "-subj /CN=carto -addext subjectAltName=IP:127.0.0.1"
    made = subprocess.run(f"{request} {subject}".split(), capture_output=True, check=True)
    pem.write_bytes(made.stdout)
    with running_server("--input", server_root, "--tls-cert", pem, "--client-ca", pem) as (_, url):
        trusting = ["find", "gpu0", "--url", url, "--ca-cert", pem]
        assert carto_command(*trusting, "--client-cert", pem).exit_code == 0
        assert carto_command(*trusting).exit_code == 1
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{url}/healthz", verify=ssl.create_default_context(cafile=pem))
