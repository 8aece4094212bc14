"""Every error that carto raises on purpose. Each message names the cause and the place."""


class CartoError(Exception):
    """The root of the tree. `status` is what the error means over HTTP."""

    status = 503


class BadInput(CartoError, ValueError):
    """A value or file is malformed, out of range or ambiguous."""

    status = 422


class TooLarge(BadInput):
    """An input, or the answer to it, is past a stated limit."""

    status = 413


class NotFound(CartoError, LookupError):
    """Nothing goes by this name."""

    status = 404


class Infeasible(CartoError):
    """The request is well formed, but this machine cannot meet it."""

    status = 409


class Busy(CartoError):
    """The server has as much slow work in flight as it takes."""

    status = 429


def quoted(fragment: object, limit: int = 60) -> str:
    """Someone else's text, made short and harmless enough for a message."""
    text = str(fragment)
    return repr(text if len(text) <= limit else text[:limit] + "...")
