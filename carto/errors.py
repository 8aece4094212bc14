"""Every error that carto raises on purpose. Each message names the cause and the place."""

import re
from typing import Self


class CartoError(Exception):
    """The root of the tree.

    `code` is for programs and never changes; a raise may give a closer one than its class's.
    `advice` tells whoever asked what to do about the `cause`. `status` is the one of HTTP.
    """

    status = 503
    code = "unavailable"

    def __init__(self, cause: str, *, code: str | None = None, advice: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.code = code or self.code
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}" if self.advice else self.cause

    def at(self, place: str) -> Self:
        """The same error, with a file's name or the like in front."""
        return type(self)(f"{place}: {self.cause}", code=self.code, advice=self.advice)


class BadInput(CartoError, ValueError):
    """A value or file is malformed, out of range or ambiguous."""

    status = 422
    code = "bad-input"


class TooLarge(BadInput):
    """An input, or the answer to it, is past a stated limit."""

    status = 413
    code = "too-large"


class NotFound(CartoError, LookupError):
    """Nothing goes by this name."""

    status = 404
    code = "not-found"


class Infeasible(CartoError):
    """The request is well formed, but this machine cannot meet it."""

    status = 409
    code = "infeasible"


class Busy(CartoError):
    """The server has as much slow work in flight as it takes."""

    status = 429
    code = "busy"


def quoted(fragment: object, limit: int = 60) -> str:
    """Someone else's text, made short and harmless enough for a message."""
    text = str(fragment)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def explained(error: Exception) -> str:
    """The place comes first: "Expected `int` - at `$.ranks`" becomes "ranks: Expected `int`"."""
    return re.sub(r"(?s)^(.{,200}).* - at `\$\.(.*)`$", r"\2: \1", str(error))[:400]
