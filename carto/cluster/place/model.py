"""A placed job. It holds all that the output formats need, so that a client can write them."""

from typing import Annotated

from msgspec import Meta, Struct

from carto.fabric.traffic import GroupSpread
from carto.host.plan.model import Rank

OutOfDate = Annotated[str | None, Meta(description="Why this view may be out of date")]


class PlacedHost(Struct, frozen=True, gc=False):
    """What the job gets on one host. The ranks have their local numbers, as in a plan."""

    name: str
    ranks: list[Rank]


class JobPlacement(Struct, frozen=True, kw_only=True):
    """The hosts in launch order: local rank r of host h is rank `h * ranks + r`."""

    hosts: list[PlacedHost]
    max_cables: Annotated[int | None, Meta(description="No two are farther apart; null if unknown")]
    traffic: Annotated[
        float | None, Meta(description="Above the leaves; null without `parallel`, or if unknown")
    ] = None
    groups: Annotated[list[GroupSpread], Meta(description="Those of `parallel`")] = []
    same_rails: Annotated[bool, Meta(description="Every host uses the same ones")] = True
    shared_nics: Annotated[
        dict[str, list[str]], Meta(description="By host, the job's NICs that are also busy")
    ] = {}
    cores_per_rank: Annotated[
        int | None, Meta(description="As asked; if null, each rank was given one core")
    ] = None
    notes: Annotated[list[str], Meta(description="Where the placement had to give way")] = []
    error: OutOfDate = None


class Fit(Struct, frozen=True):
    """The hosts that can take the job, as a list for Slurm and one by one."""

    hosts: Annotated[str, Meta(examples=["n[01-16]"])]
    names: list[str]
    refused: Annotated[dict[str, str], Meta(description="The reason, for each other host")]
    error: OutOfDate = None
