"""What a caller asks of a placement. Each name means the same in `plan`, `fit` and `select`."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from carto.errors import BadInput, explained
from carto.fabric.select.request import Count, FreeHosts, Groups, Order, Within
from carto.host.plan.model import InUse
from carto.host.plan.need import Need


class FitRequest(Need, frozen=True, kw_only=True):
    candidates: FreeHosts = None
    busy: Annotated[dict[str, InUse] | None, Meta(description="What other jobs have, by host")] = (
        None
    )


class PlaceRequest(FitRequest, frozen=True, kw_only=True):
    count: Count
    within: Within = None
    parallel: Groups = None
    order: Order = None


R = TypeVar("R", bound=FitRequest)


def parsed(keywords: Mapping[str, object], kind: type[R]) -> R:
    """From Python's keywords. None counts as not given."""
    given = {name: value for name, value in keywords.items() if value is not None}
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise BadInput(explained(error)) from None
