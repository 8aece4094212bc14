"""The map at GET /. The page holds nothing about the machine, so it needs no token."""

from fastapi import FastAPI

from carto.api.reply import success
from carto.formats.html import shell


def add_page(app: FastAPI) -> None:
    reply = success(shell().encode(), "text/html; charset=utf-8")
    # The rest of the policy is in the page, but browsers take this part only from a header.
    reply.headers.append((b"content-security-policy", b"frame-ancestors 'none'"))
    app.router.add_route("/", reply, ["GET"], include_in_schema=False)  # type: ignore[arg-type]
