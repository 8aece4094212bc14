"""`carto diff` puts the same change to many parts on one line."""

from carto.host.compare.differences import Difference
from carto.text.differences import differences

GIB = 1 << 30


def changed(key, fact, before, after):
    """Every message ends alike, so that only the fields can tell the changes apart."""
    return Difference(
        change="changed", key=key, node=key, fact=fact, before=before, after=after, message="x: y"
    )


def test_changes_share_a_line_by_their_fields():
    found = [
        changed("numa0", "memory_bytes", 64 * GIB, 32 * GIB),
        changed("eth0", "mtu", 9000, 1500),
        changed("numa1", "memory_bytes", 64 * GIB + 4096, 32 * GIB),
        changed("eth1", "mtu", 9000, 4000),
        changed("pci", "visibility", "visible", "not visible"),
        changed("cpus", "visibility", "visible", "not visible"),
    ]
    assert differences(found).splitlines() == ["~ x: y; likewise numa1", *["~ x: y"] * 4]
