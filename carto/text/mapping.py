"""A mapping, for people."""

from carto.mapping.model import Mapping
from carto.text.table import table

_SHOWN = 32


def mapping(answer: Mapping) -> str:
    slots = answer.slots[:_SHOWN]
    columns: dict[str, list[object]] = {"RANK": [*range(len(slots))], "SLOT": [*slots]}
    if answer.hosts and (per_host := answer.ranks_per_host):
        columns["HOST"] = [answer.hosts[slot // per_host] for slot in slots]
        if cpus := {host: shape.cpus for shape in answer.shapes or () for host in shape.hosts}:
            columns["CPUS"] = [cpus[answer.hosts[s // per_host]][s % per_host] for s in slots]
    text = f"mean distance {answer.cost:.4g}, against {answer.identity_cost:.4g} in order\n"
    text += table(list(columns), zip(*columns.values(), strict=True))
    if more := len(answer.slots) - len(slots):
        text += f"... and {more:,} more; --json and --format give them all\n"
    if answer.shapes and answer.shapes[0].assumed:
        text += "every host is taken to be like the loaded one\n"
    return text
