"""Every route, command, option, JSON field and Python name of the release still works."""

import doctest
import json
import re
import shlex
import subprocess
import sys

import httpx2
import pytest

from tests.released.saved import RELEASED, losses, read, read_lines
from tests.support.serving import carto_command

OPENAPI = read("openapi.json")
WORDS = read("words.json")
REQUESTS = read_lines("requests.jsonl")
COMMANDS = read_lines("commands.jsonl")


@pytest.fixture(scope="module")
def http(url):
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def openapi(http):
    return http.get("/openapi.json").json()


def fields(schema, document, place, within=()):
    """Yields each field and choice below a schema, whatever the schemas are called."""
    if reference := schema.get("$ref"):
        if reference not in within:
            named = document["components"]["schemas"][reference.rpartition("/")[2]]
            yield from fields(named, document, place, (*within, reference))
        return
    yield place
    yield from (f"{place}={choice}" for choice in schema.get("enum", ()))
    if "const" in schema:
        yield f"{place}={schema['const']}"
    for name, field in schema.get("properties", {}).items():
        yield from fields(field, document, f"{place}.{name}", within)
    for option in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from fields(option, document, place, within)
    for item in (schema.get("items"), schema.get("additionalProperties")):
        if isinstance(item, dict):
            yield from fields(item, document, f"{place}[]", within)


def promises(document, path):
    """All that a client of this path may send or read."""
    for method, operation in document["paths"][path].items():
        for parameter in operation.get("parameters", ()):
            yield from fields(parameter["schema"], document, f"{method} ?{parameter['name']}")
        bodies = {"body": operation.get("requestBody", {}), "answer": operation["responses"]["200"]}
        for name, body in bodies.items():
            for media, content in body.get("content", {}).items():
                place = f"{method} {name}({media.partition(';')[0]})"
                yield from fields(content.get("schema", {}), document, place)


@pytest.mark.parametrize("path", OPENAPI["paths"])
def test_a_route_keeps_its_parameters_and_fields(path, openapi):
    assert set(promises(OPENAPI, path)) - set(promises(openapi, path)) == set()


@pytest.mark.parametrize("saved", REQUESTS, ids=lambda saved: saved["request"])
def test_a_request_gets_its_answer(saved, http):
    reply = http.request(*saved["request"].split(), json=saved.get("body"))
    media = reply.headers["content-type"].partition(";")[0]
    assert (reply.status_code, media) == (saved["status"], saved["media"]), reply.text
    if "answer" in saved:
        assert losses(saved["answer"], reply.json()) == []


def test_events_begin_with_ready(http):
    with http.stream("GET", "/v1/events") as reply:
        opening = dict(line.split(": ", 1) for line in iter(reply.iter_lines().__next__, ""))
    opening["data"] = json.loads(opening["data"])
    data = {"generation": 1, "changes": [], "omitted": 0}
    assert losses({"event": "ready", "id": "1", "data": data}, opening) == []


def test_metrics_keep_their_names_and_labels(http):
    http.get("/v1/host")
    samples = re.findall(r"^(carto_\w+)(.*)", http.get("/metrics").text, re.MULTILINE)
    today = {name: dict.fromkeys(re.findall(r'(\w+)="', rest)) for name, rest in samples}
    saved = {name: dict.fromkeys(labels) for name, labels in WORDS["metrics"].items()}
    assert losses(saved, today) == []


@pytest.mark.parametrize("command", WORDS["help"])
def test_a_command_keeps_its_options_choices_and_variables(command):
    text = carto_command(*command.split()[1:], "--help").stdout
    unwrapped = re.sub(r"(?<=\w-)\n\s+", "", text)
    assert set(WORDS["help"][command].split()) - set(re.findall(r"[\w-]+", unwrapped)) == set()


@pytest.mark.parametrize("saved", COMMANDS, ids=lambda saved: saved["command"])
def test_a_command_gives_its_answer(saved, inputs, url, monkeypatch):
    monkeypatch.chdir(inputs)
    done = carto_command(*shlex.split(saved["command"].replace("$URL", url))[1:])
    assert done.exit_code == saved["status"], done.output
    if "answer" in saved:
        assert losses(saved["answer"], json.loads(done.stdout)) == []


def test_python_names_give_their_answers(inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    results = doctest.testfile(
        str(RELEASED / "python.txt"), module_relative=False, optionflags=doctest.ELLIPSIS
    )
    assert results.failed == 0 < results.attempted


def test_run_and_ping_on_this_machine(url):
    carto = [sys.executable, "-m", "carto"]
    subprocess.run([*carto, "ping", "--port", url.rpartition(":")[2]], check=True)
    printed = subprocess.check_output([*carto, "run", "--rank", "0", "-n", "1", "env"], text=True)
    variables = {"CARTO_RANK", "CARTO_CPUS", "CARTO_MEMORY", "CARTO_GPUS", "CARTO_NICS"}
    assert variables <= {line.partition("=")[0] for line in printed.splitlines()}
