"""What a health check reports, of a host or a fabric."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar, get_args

from msgspec import Meta, Struct

Severity = Literal["error", "warning", "note"]
Verdict = Literal["healthy", "unknown", "broken"]

_DOUBTS = (
    "unreadable",
    "more-warnings",
    "port-missing",
    "out-of-date",
    "unreadable-host",
    "no-record",
)


class Finding(Struct, frozen=True):
    """One fault or oddity. Scripts can rely on `code`; `message` is for people."""

    severity: Severity
    code: Annotated[str, Meta(examples=["pcie-narrow"])]
    node: Annotated[
        str | None, Meta(description="Where the cause is; null for the whole", examples=["gpu0"])
    ]
    message: str
    affects: Annotated[tuple[str, ...], Meta(description="The nodes that suffer from it")] = ()
    fix: Annotated[str | None, Meta(description="What an admin can do; carto changes nothing")] = (
        None
    )


class Findings(Struct, frozen=True):
    """Errors, then warnings, then notes."""

    findings: list[Finding]


class HostHealth(Struct, frozen=True):
    """A host's verdict. Its findings are errors, then warnings, then notes."""

    verdict: Verdict
    findings: list[Finding]
    not_checked: Annotated[list[str], Meta(examples=[["ACS on 8 switches: needs root"]])]


F = TypeVar("F", bound=Finding)


def worst_first(findings: Iterable[F]) -> list[F]:
    rank = get_args(Severity).index
    return sorted(findings, key=lambda finding: rank(finding.severity))


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def is_doubt(finding: Finding) -> bool:
    """Whether it says that something which could have shown an error was not seen."""
    return finding.severity == "warning" and finding.code in _DOUBTS


def faults(findings: Iterable[F]) -> list[F]:
    """Those that keep a host from being healthy."""
    return [finding for finding in findings if finding.severity == "error" or is_doubt(finding)]


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    found = faults(findings)
    return "broken" if has_errors(found) else "unknown" if found else "healthy"
