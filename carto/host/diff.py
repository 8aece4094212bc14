"""What differs between two machines: reduce each to a profile, then compare the profiles."""

from carto.host.compare.differences import Difference, Differences, compare
from carto.host.compare.profiles import Profile, profile
from carto.host.host import Host

__all__ = ["Difference", "Differences", "Profile", "compare", "diff", "profile"]


def diff(a: Host, b: Host) -> list[Difference]:
    """How `b` differs from `a`. Identity and boot-to-boot noise do not count."""
    return compare(profile(a), profile(b))
