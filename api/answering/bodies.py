"""Reading request bodies, within limits on each one and on all that are held at once."""

import asyncio

from starlette.types import Receive, Scope

from carto.errors import BadInput, Busy, TooLarge

MAX_BODY_BYTES = 64 << 20
MAX_HELD_BYTES = 256 << 20
BODY_TIMEOUT_S = 30
_ALWAYS_TAKEN_BYTES = 16 << 10  # so that large requests cannot crowd out ordinary ones


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    async def read(self, scope: Scope, receive: Receive) -> bytearray:
        """The body, which counts against the limit until it is released."""
        _check_size(int(dict(scope["headers"]).get(b"content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                while True:
                    message = await receive()
                    body += (chunk := message.get("body", b""))
                    self._held += len(chunk)
                    _check_size(len(body))
                    if self._held > MAX_HELD_BYTES and len(body) > _ALWAYS_TAKEN_BYTES:
                        raise Busy(f"requests in flight hold {MAX_HELD_BYTES:,} bytes; try again")
                    if not message.get("more_body"):
                        return body
        except BaseException as error:
            self.release(body)
            if isinstance(error, TimeoutError):
                raise BadInput(f"the body did not arrive within {BODY_TIMEOUT_S} s") from None
            raise

    def release(self, body: bytearray) -> None:
        self._held -= len(body)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"the body is larger than {MAX_BODY_BYTES:,} bytes")
