"""GET /: the map of the machine, for a browser."""

from carto.api.responses import EncodedResponse, success
from carto.formats.host.html import shell

PATH = "/"


def page() -> EncodedResponse:
    """The page fetches its data from other routes, so it needs no token itself."""
    # The rest of the policy is in the page, but browsers take this part only from a header.
    no_framing = (b"content-security-policy", b"frame-ancestors 'none'")
    return success(shell().encode(), "text/html; charset=utf-8", no_framing)
