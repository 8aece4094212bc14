"""The options with which `select` and `place` choose and order a job's hosts."""

from typing import Any

import click
from msgspec import Struct
from msgspec.structs import asdict

from carto.cli.options import candidates_option, together
from carto.process.parallel import ranks_of


def _read_within(context: click.Context, option: click.Parameter, text: str | None) -> object:
    if text is not None and text.lower() != "nvlink":
        if not (text.isascii() and text.isdecimal() and len(text) < 10):
            raise click.BadParameter("give nvlink, or a number of cables")
        return int(text)
    return text and text.lower()


job_hosts_options = together(
    click.argument("count", type=click.IntRange(1)),
    click.option(
        "--ranks",
        "-n",
        type=click.IntRange(1),
        metavar="N",
        help="Ranks on each host.  [default: what --parallel needs, else 1]",
    ),
    click.option("--parallel", metavar="GROUPS", help="The job's groups: tp=8,dp=16,pp=4."),
    click.option(
        "--order", metavar="NAMES", help="Of the groups, fastest first.  [default: Megatron's]"
    ),
    click.option(
        "--within",
        metavar="CABLES",
        callback=_read_within,
        help="The most cables between two hosts, or nvlink for one NVLink domain.",
    ),
    candidates_option,
)


class JobHosts(Struct, frozen=True, kw_only=True):
    count: int
    ranks: int | None
    parallel: str | None
    order: str | None
    within: object
    candidates: list[str] | None

    def params(self) -> dict[str, Any]:
        if self.ranks is None and self.parallel:
            ranks, rest = divmod(ranks_of(self.parallel), self.count)
            return asdict(self) | {"ranks": None if rest else ranks}
        return asdict(self)
