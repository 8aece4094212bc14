"""The parameters that `select` and `place` have in common."""

from typing import Annotated, Literal

from msgspec import Meta

from carto.process.parallel import MAX_GROUPS, ParallelGroup

Count = Annotated[int, Meta(ge=1, description="How many hosts", examples=[1])]
HostList = Annotated[str, Meta(description="A Slurm host list", examples=["n[01-16]"])]
FreeHosts = Annotated[
    HostList | list[str] | None, Meta(description="The free hosts; all by default")
]
Within = Annotated[
    Annotated[int, Meta(ge=0)] | Literal["nvlink"] | None,
    Meta(description="One NVLink domain, or the most cables between two hosts"),
]
Groups = Annotated[
    Annotated[list[ParallelGroup], Meta(max_length=MAX_GROUPS)] | str | None,
    Meta(description="The job's groups, fastest-varying first, or as in `tp=8,dp=16,pp=4`"),
]
Order = Annotated[str | None, Meta(description="Of the groups, fastest first: `tp-pp-dp`")]
