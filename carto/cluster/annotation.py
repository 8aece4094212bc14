"""A pod's annotation: what it needs of its host, and the size of its group."""

import msgspec
from msgspec import Struct

from carto.errors import BadInput
from carto.fabric.select.request import Count, Within
from carto.host.plan.need import Need


class GroupSize(Struct, frozen=True):
    """As in a placement: the hosts that the whole group takes, and how far apart they may be."""

    count: int | None = None
    within: Within = None


class _Annotation(Need, frozen=True, kw_only=True):
    count: Count | None = None
    within: Within = None


def read_annotation(text: str) -> tuple[Need, GroupSize]:
    """BadInput says what is wrong with it."""
    try:
        found = msgspec.json.decode(text or "{}", type=_Annotation, strict=False)
    except msgspec.ValidationError as error:
        fields = ", ".join(_Annotation.__struct_fields__)
        raise BadInput(f"{str(error)[:200]}; its fields are {fields}") from None
    except (msgspec.DecodeError, RecursionError):
        raise BadInput('it must be JSON, such as {"gpus_per_rank": 1}') from None
    if found.within is not None and found.count is None:
        raise BadInput("within needs count, the number of hosts that the group takes")
    need = Need(**{name: getattr(found, name) for name in Need.__struct_fields__})
    return need, GroupSize(found.count, found.within)
