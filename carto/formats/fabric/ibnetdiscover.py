"""The output of ibnetdiscover, in its default syntax and in that of `--ports`.

Lines of neither syntax are passed over: dumps carry progress lines and the tool's own errors.
"""

import re
from functools import lru_cache, partial

from carto.errors import BadInput, TooLarge, quoted
from carto.fabric.cabling import MAX_CABLES, Cabling, Rate
from carto.fabric.subnet import DumpCable, DumpDevice, Subnet

# As the kernel's `rate` file counts them.
LANE_GBPS = {
    "SDR": 2.5,
    "DDR": 5.0,
    "QDR": 10.0,
    "FDR10": 10.0,
    "FDR": 14.0,
    "EDR": 25.0,
    "HDR": 50.0,
    "NDR": 100.0,
    "XDR": 200.0,
}

_GUID = r"(?:0x)?([0-9a-f]{1,16})"
_ID = r'"([SHR]-(?:0x)?[0-9a-f]{1,16})"'
_PORT = rf"\[(\d{{1,4}})\](?:\[ext \d+\])?(?:\({_GUID}\))?"
_END = rf"(SW|CA|RT)\s+\d+\s+(\d{{1,4}})\s+{_GUID}"

_HEADER = re.compile(rf"(?:Switch|H?Ca|Rt)\s+\d+\s+{_ID}(.*)", re.IGNORECASE)
# [1](port GUID) "S-GUID"[22](port GUID) # lid 4 "description" lid 6 4xSDR
_CABLE = re.compile(rf"\s*{_PORT}\s*{_ID}{_PORT}(.*)", re.IGNORECASE)
_ROW = re.compile(rf"{_END}\s+(\S+)\s+(\S+)\s+(?:-\s+{_END}\s+\(\s*'(.*)'\s*\)|'(.*)')", re.I)
_RATE = re.compile(r"\b(\d{1,2})x([a-z]+\d*)", re.IGNORECASE)
_RECORD_START = re.compile(
    r'\[\d+\]|(?:Switch|H?Ca|Rt)\s+\d+\s+"|(?:SW|CA|RT)\s+\d+\s', re.IGNORECASE
)
_SIGNATURE = re.compile(
    r'^[ \t]*(?:(?:Switch|H?Ca|Rt)[ \t]+\d+[ \t]+"|(?:SW|CA|RT)[ \t]+\d+[ \t]+\d|vendid=|DR path |'
    r"ibwarn:|iberror:|# Topology file:)",
    re.IGNORECASE | re.MULTILINE,
)
_KINDS = {"SW": "S", "CA": "H", "RT": "R"}


def recognises(text: str) -> bool:
    return _SIGNATURE.search(text, 0, 1 << 20) is not None


def read(text: str) -> Cabling:
    subnet = Subnet()
    connect, named = subnet.connect, partial(_device, subnet)
    device = last_row = None
    far_ends: dict[str, tuple[DumpDevice, Rate | None]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if device and (match := _CABLE.match(line)):
            port, guid, far_id, far_port, far_guid, comment = match.groups()
            # The lines that lead to one switch mostly say the same of it.
            far, rate = far_ends.get(said := far_id + comment) or far_ends.setdefault(
                said, (named(far_id, comment), _rate_in(comment.rpartition('"')[2]))
            )
            connect(DumpCable(device, int(port), guid, far, int(far_port), far_guid, rate))
        elif not _RECORD_START.match(line := line.strip()):
            continue
        elif match := _HEADER.match(line):
            device = named(*match.groups())
            device.listed = True
        elif match := _ROW.fullmatch(line):
            last_row = _read_row(subnet, match)
        else:
            raise BadInput(f"line {number}: not as ibnetdiscover writes it: {quoted(line, 100)}")
        if len(subnet.cables) > MAX_CABLES:
            raise TooLarge(f"there are more than the limit of {MAX_CABLES:,} cables")
    if not subnet.cables:
        raise BadInput(
            "this ibnetdiscover output lists no cable: it is cut short, or the scan failed"
        )
    # `--ports` lists all of a switch's ports from the highest down, and its hosts before them.
    if last_row and last_row.kind == "S":
        subnet.expect_port(last_row, 1)
    return subnet.cabling()


def _read_row(subnet: Subnet, match: re.Match[str]) -> DumpDevice:
    """CA 134 1 0xGUID 4x EDR - SW 1719 10 0xGUID ( 'description' - 'description' )"""
    kind, port, guid, lanes, speed, far_kind, far_port, far_guid, both, alone = match.groups()
    description, _, far_description = (both or alone or "").partition("' - '")
    near = _row_end(subnet, kind, guid, description)
    near.listed_ports |= 1 << int(port)
    if far_kind:
        far, rate = _row_end(subnet, far_kind, far_guid, far_description), _rate(lanes + speed)
        subnet.connect(DumpCable(near, int(port), guid, far, int(far_port), far_guid, rate))
    return near


def _row_end(subnet: Subnet, kind: str, guid: str, description: str) -> DumpDevice:
    """This syntax gives an adapter's port GUID, and not its node GUID."""
    device = subnet.device(_KINDS[kind.upper()], int(guid, 16))
    device.description, device.listed = description.strip(), True
    device.has_node_guid = device.kind == "S"
    return device


def _device(subnet: Subnet, identity: str, comment: str) -> DumpDevice:
    device = subnet.device(identity[0].upper(), int(identity[2:], 16))
    if not device.description:
        device.description = comment.partition('"')[2].rpartition('"')[0].strip()
    return device


def _rate_in(words: str) -> Rate | None:
    return _rate(match[0]) if (match := _RATE.search(words)) else None


@lru_cache(256)
def _rate(label: str) -> Rate | None:
    match = _RATE.fullmatch(label)
    if not (match and (lanes := int(match[1])) and (speed := match[2].upper()) in LANE_GBPS):
        return None
    return Rate(f"{lanes}x{speed}", lanes, lanes * LANE_GBPS[speed])
