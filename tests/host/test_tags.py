"""A field's tag alone decides how diff, events and sharing treat it."""

from typing import Annotated, get_args

import pytest
from msgspec import Struct, structs

import carto
from carto.graph import details, tags
from carto.graph.details import Details, PortDetails
from carto.graph.model import Node
from carto.host.compare.changes import changes
from carto.host.compare.identity import split
from tests.support.faults import GPU, UPLINK, small_server, train
from tests.support.machines import Machine

RECORDS = [
    Node,
    *(v for v in vars(details).values() if isinstance(v, type(Struct)) and v != Struct),
]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.__name__)
def test_every_field_has_a_tag(record):
    """`tags_of` names the field that has none."""
    tagged = {*tags.tags_of(record), *tags.nested_fields(record)}
    assert tagged == set(record.__struct_fields__)


def test_a_field_without_a_tag_is_refused():
    class Counting(PortDetails, frozen=True, kw_only=True):
        errors: int | None = None

    with pytest.raises(TypeError, match=r"Counting\.errors needs a tag"):
        tags.tags_of(Counting)


def with_field(host, type, record, value):
    """A copy in which the first node of this type has one more field, with this value."""
    first = host.nodes(type)[0]
    changed = structs.replace(first, details=record(**structs.asdict(first.details), extra=value))
    return carto.Host([changed if node is first else node for node in host.nodes()], host.links)


@pytest.mark.parametrize("type", ["infiniband", "gpu", "nvme", "memory"])
@pytest.mark.parametrize(
    ("tag", "differs", "is_event", "shared"),
    [
        (tags.hardware, True, True, False),
        (tags.state, True, True, False),
        (tags.identity, False, True, True),
        (tags.volatile, False, False, True),
    ],
)
def test_a_new_field_needs_only_its_tag(server, type, tag, differs, is_event, shared):
    base = next(d for d in get_args(Details) if server.nodes(type)[0].details.__class__ is d)

    class Extended(base, frozen=True, kw_only=True):
        extra: Annotated[int | None, tag("a test")] = None

    one, other = (with_field(server, type, Extended, value) for value in (1, 2))
    assert [found.fact for found in carto.diff(one, other)] == ["extra"] * differs
    assert [found.fields for found in changes(one, other)] == [{"details.extra": (1, 2)}] * is_event
    assert (split(one.graph()).common == split(other.graph()).common) == shared


@pytest.mark.parametrize(
    ("ends", "speed", "width", "is_event"),
    [(GPU, 2.5, 16, False), (GPU, 32, 8, True), (UPLINK, 32, 4, True), (UPLINK, 8, 16, True)],
)
def test_only_a_gpus_own_link_may_slow_unnoticed(tmp_path, ends, speed, width, is_event):
    machine = small_server(tmp_path)
    before = machine.load()
    train(machine, ends, speed, width)
    assert bool(changes(before, machine.load())) == is_event


def test_an_amd_gpu_may_also_narrow_its_link_unnoticed(tmp_path):
    machine = Machine(tmp_path)
    gpu = machine.pci("00:01.0/01:00.0", "amd-gpu", 0, (32, 16))
    before = machine.load()
    train(machine, ["0000:00:01.0", gpu], 2.5, 1)
    assert changes(before, machine.load()) == []
