"""The processor's brand and instruction sets."""

from msgspec import Struct


class Processor(Struct, frozen=True):
    """What py-cpuinfo reports."""

    brand: str | None
    architecture: str | None
    instruction_sets: tuple[str, ...]


def identify() -> Processor:
    """Takes over a second and several subprocesses: keep it off start-up and queries."""
    import cpuinfo

    info = cpuinfo.get_cpu_info()
    return Processor(
        info.get("brand_raw"), info.get("arch_string_raw"), tuple(info.get("flags", ()))
    )
