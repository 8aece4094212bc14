"""An error's code is documented, and reaches the client whatever path the error takes."""

import ast
import re

import pytest

from carto import errors
from carto.api.middleware.access import AccessPolicy
from carto.cli.client import Client
from carto.queries import cluster, host, plan, status
from carto.queries.snapshot import Snapshot
from tests.support.serving import client_for, code_of, running_server
from tests.support.shared import EXAMPLES, ROOT

ERRORS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.CartoError)
}


def codes_in(call):
    name = getattr(call.func, "id", None)
    if name == "unknown_name":
        yield f"unknown-{call.args[0].value}"
    for keyword in call.keywords:
        if name in ERRORS and keyword.arg == "code" and isinstance(keyword.value, ast.Constant):
            yield keyword.value.value


def test_the_docs_list_exactly_the_codes_in_the_source():
    codes = {kind.code for kind in ERRORS.values()}
    for folder in ("carto", "probes", "api"):
        for path in (ROOT / folder).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text()))
            codes.update(c for node in nodes if isinstance(node, ast.Call) for c in codes_in(node))
    table = re.findall(r"(?m)^\| \d{3} \|(.*?)\|", (ROOT / "docs/queries.md").read_text())
    assert set(re.findall(r"`(.*?)`", "".join(table))) == codes


@pytest.mark.parametrize(
    ("request_line", "options", "expected"),
    [
        ("GET /v1/host", {"headers": {"Host": "evil.example"}}, (400, "foreign-host")),
        ("GET /v1/host", {"headers": {}}, (401, "missing-token")),
        ("GET /v1/host", {"headers": {"Authorization": "Bearer x"}}, (401, "wrong-token")),
        ("GET /v1/hots", {}, (404, "unknown-route")),
        ("GET /v1/nodes/gpu8", {}, (404, "unknown-node")),
        ("POST /v1/host", {}, (405, "wrong-method")),
        ("GET /v1/cluster/hosts/n01/nodes", {}, (409, "no-cluster")),
        ("GET /v1/host", {"params": {"x": "y" * 33_000}}, (413, "too-large")),
        ("GET /v1/events?x=1", {}, (422, "unknown-parameter")),
        ("POST /v1/plan", {"content": b"{"}, (422, "bad-json")),
        ("POST /v1/plan", {"content": b"{".ljust(2 << 20)}, (422, "bad-json")),  # from a worker
    ],
)
def test_a_problem_has_a_code(server, request_line, options, expected):
    client = client_for(Snapshot(loaded_host=server), AccessPolicy("sesame", ()))
    options = {"headers": {"Authorization": "Bearer sesame"}} | options
    response = client.request(*request_line.split(), **options)
    assert (response.status_code, code_of(response)) == expected


def test_the_url_client_raises_what_a_local_query_raises(server):
    def failure(function, *arguments):
        with pytest.raises(errors.CartoError) as caught:
            function(*arguments)
        return type(caught.value), caught.value.code, caught.value.status, str(caught.value)

    cases = [
        (host.distance, {"from": "gpu8", "to": "gpu0"}),
        (host.nodes, {"type": "gpus"}),
        (host.nearest, {"cpus": "0-999999999"}),
        (plan.plan, {"ranks": 999}),
        (cluster.outliers, {}),
    ]
    with running_server("-i", EXAMPLES / "server.json", env={"CARTO_TOKEN": "sesame"}) as (_, url):
        for query, values in cases:
            params = query.parse(values)
            local = failure(query.answer, Snapshot(loaded_host=server), params)
            assert failure(Client(url, "sesame").ask, query, params) == local
        refused = failure(Client(url).ask, status.summary, status.summary.parse({}))
        assert refused[:3] == (errors.CartoError, "missing-token", 401)
