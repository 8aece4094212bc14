"""What a source could not tell, or told oddly."""

from msgspec import Struct


class HostWarning(Struct, frozen=True):
    """Code matches on `code`. In JSON it is the one string `code: message`."""

    code: str
    message: str
    # A saved graph does not keep these two.
    path: str | None = None  # the file that could not be read, as in sys/class/net/eth0/speed
    timed_out: bool = False

    @classmethod
    def parse(cls, text: str) -> "HostWarning":
        code, _, message = text.partition(": ")
        return cls(code, message)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else self.code
