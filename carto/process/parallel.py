"""The groups of a parallel job, such as its tensor, data and pipeline groups."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Pattern = Literal["ring", "chain", "all-to-all"]


class GroupSpread(Struct, frozen=True):
    """How far the groups of one name spread. Each figure but `traffic` is the worst group's."""

    name: str
    size: int
    pattern: Pattern
    weight: float
    hosts: int
    leaves: Annotated[int | None, Meta(description="An NVLink domain counts as one")]
    max_cables: Annotated[int | None, Meta(description="0 within a host or an NVLink domain")]
    traffic: Annotated[float | None, Meta(description="Above the leaves, of all these groups")]
