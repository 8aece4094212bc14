"""The map of a host: one page that needs no network and no build step."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import get_args

import msgspec

from carto.formats.host.html.boxes import Box
from carto.formats.host.html.picture import picture_of
from carto.graph import tags
from carto.graph.details import Details
from carto.host.host import Host, HostGraph

_SCRIPTS = ("dom.js", "map.js", "charts.js", "selection.js", "main.js")


def render(graph: HostGraph) -> str:
    """A file that holds this host's map, and may connect to nothing."""
    picture = picture_of(Host.from_graph(graph))
    private = {n for d in get_args(Details) for n, tag in tags.tags_of(d).items() if tag.private}
    _drop_identifiers(picture.boxes, private)
    data = msgspec.json.encode(picture).decode()
    # Escaped, so that a name such as </script> cannot end the element that holds the data.
    return _page(data.replace("<", "\\u003c"), "'none'")


def shell() -> str:
    """The page without a host. It asks the server that it came from."""
    return _page("null", "'self'")


def _drop_identifiers(boxes: list[Box], private: set[str]) -> None:
    """People post the exported file in tickets and chats, where anyone can read it."""
    for box in boxes:
        box.facts = {key: value for key, value in box.facts.items() if key not in private}
        _drop_identifiers(box.children, private)


def _page(data: str, connect: str) -> str:
    style, script = _read("page.css"), "\n".join(map(_read, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        f"connect-src {connect}; img-src data:; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )
    return Template(_read("page.html")).substitute(
        policy=policy, style=style, script=script, data=data
    )


@cache
def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
