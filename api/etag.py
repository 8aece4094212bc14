"""The ETag of an answer. Workers need it too, and they do not import the web framework."""

from hashlib import sha1


def etag_of(body: bytes) -> bytes:
    return b'"%s"' % sha1(body, usedforsecurity=False).hexdigest()[:24].encode()
