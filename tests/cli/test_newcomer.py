"""Help, wrong options and text, as someone meets them who does not know carto."""

import json

import click
import pytest

from carto.cli import main
from carto.text.table import filled_table
from tests.support.serving import carto_command
from tests.support.shared import ROOT

FABRIC = "--fabric examples/topology.conf"
SERVER = "-i examples/server.json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "records").mkdir()
    (tmp_path / "records/n01.json").symlink_to(ROOT / "examples/server.json")
    monkeypatch.chdir(tmp_path)


def carto(command, **variables):
    return carto_command(*command.split(), env=variables, prog_name="carto")


@pytest.mark.parametrize("name", ["", "cluster", "fabric"])
def test_the_tasks_list_every_command_and_no_other(name):
    context = click.Context(main)
    group = main.get_command(context, name) if name else main
    assert {words.split()[0] for words in group.listed} == set(group.list_commands(context))
    assert all(carto(f"{name} {words} --help").exit_code == 0 for words in group.listed)
    assert "Is it healthy:" in carto(f"{name} --help").stdout


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("place", "cluster place"), ("chek", "check"), ("cluster outlier", "cluster outliers")],
)
def test_an_unknown_command_names_the_one_that_was_meant(typed, meant):
    done = carto(typed)
    assert (done.exit_code, f"Did you mean 'carto {meant}'?" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "cause", "advice"),
    [
        ("cluster check --hosts n[01-04]", "--hosts takes a folder", "carto export -o"),
        ("cluster check --hosts n01 --expect examples/server.json", "--hosts takes a folder", ""),
        ("serve --port 0 --hosts n01,n02", "--hosts takes a folder", "carto export -o"),
        ("cluster place 2 --hosts n[01-04]", "--hosts takes a folder", "use --candidates"),
        (f"fabric select 2 {FABRIC} --hosts n01", "--hosts takes a folder", "use --candidates"),
        (f"fabric export {FABRIC} --hosts n[01-04]", "--hosts takes a folder", ""),
        ("cluster hosts --hosts n01", "--hosts takes a folder", "the argument NAMES"),
        (f"map --cart 2 {FABRIC} --hosts n01 --cluster n02", "--cluster takes a", "use --hosts"),
        (f"map --cart 2 {FABRIC} --hosts records", "--hosts takes a host list", "as --cluster"),
        (f"map --cart 2 {FABRIC} --hosts /no/where", "--hosts takes a host list", "as --cluster"),
        ("cluster fit --candidates records/", "--candidates takes a host list", "as --hosts"),
        ("cluster fit --candidates records/n01.json", "takes a host list", "$(cat FILE)"),
        ("cluster hosts records", "NAMES takes a host list", "as --hosts"),
        (f"fabric check {FABRIC} --hosts ./nowhere", "./nowhere: No such file", ""),
    ],
)
def test_a_folder_and_a_host_list_are_told_apart(command, cause, advice):
    done = carto(command)
    assert (done.exit_code, done.stdout) == (1, "")
    assert cause in done.stderr
    assert advice in done.stderr


def test_a_host_list_in_the_variable_matters_only_where_it_is_read():
    assert "CARTO_HOSTS takes a folder" in carto("cluster check", CARTO_HOSTS="n[01-04]").stderr
    assert carto(f"fabric export {FABRIC}", CARTO_HOSTS="n[01-04]").exit_code == 0


def test_a_host_may_have_the_name_of_a_folder(tmp_path):
    (tmp_path / "n01").mkdir()
    assert carto(f"fabric select 1 {FABRIC} --candidates n01").stdout == "n01\n"


@pytest.mark.parametrize(
    ("command", "word"),
    [
        (f"find gpu0 {SERVER}", "transit"),
        (f"find gpu0 {SERVER}", "vendor_id"),
        (f"nearest gpu0 -t nic {SERVER}", "usable"),
        (f"fabric distance n01 n05 {FABRIC}", "class"),
        (f"fabric cables n01 {FABRIC}", "rail"),
        ("cluster hosts --hosts records", "hardware"),
        ("cluster place 1 --parallel tp=8 --hosts records", "weight"),
    ],
)
def test_only_json_has_what_only_programs_need(command, word):
    assert word not in carto(command).stdout.lower()
    assert f'"{word}"' in carto(f"{command} --json").stdout


def test_text_keeps_what_is_wrong(tmp_path):
    graph = json.loads((ROOT / "examples/server.json").read_text())
    nodes = {node["name"]: node for node in graph["nodes"]}
    nodes["gpu1"]["usable"], nodes["gpu0"]["details"]["link"]["width"] = False, 4
    (tmp_path / "bad.json").write_text(json.dumps(graph))
    assert "32 GT/s x4, at most 32 GT/s x16" in carto("find gpu0 -i bad.json").stdout
    rows = [line.split()[:3] for line in carto("find -t gpu -i bad.json").stdout.splitlines()]
    assert rows[:3] == [["NAME", "TYPE", "USABLE"], ["gpu0", "gpu", "yes"], ["gpu1", "gpu", "no"]]


def test_a_column_stays_if_one_row_fills_it():
    assert filled_table("ABC", [(None, 0, None), (None, None, False)]) == "B  C\n0  -\n-  no\n"
    assert filled_table("AB", []) == "A  B\n"
