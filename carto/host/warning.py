"""What a source could not tell, or told oddly."""

from msgspec import Struct

UNKNOWN_NEIGHBORS = "unknown-neighbors"


class HostWarning(Struct, frozen=True):
    """Code matches on `code`. In JSON it is the one string `code: message`.

    The message of `unreadable` begins with the path, as in `/sys/class/net/eth0/speed: cause`.
    """

    code: str
    message: str
    path: str | None = None  # the file that could not be read, as in sys/class/net/eth0/speed
    timed_out: bool = False  # a saved graph does not keep this

    @classmethod
    def parse(cls, text: str) -> "HostWarning":
        code, _, message = text.partition(": ")
        path = (
            message[1:].partition(": ")[0] if code == "unreadable" and message[:1] == "/" else None
        )
        return cls(code, message, path)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code


FILE_LACKS_CORES = HostWarning("unknown-cores", "the file does not say which CPUs share a core")
FILE_LACKS_DISTANCES = HostWarning(
    "unknown-distances", "without distances, remote nodes count as equal"
)
