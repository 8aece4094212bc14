"""A health check's findings, for people."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from carto.graph.findings import Finding, Findings, HostHealth, Severity, Verdict
from carto.text.table import lines, table
from carto.words import counted, some


def findings(answer: Findings) -> str:
    return _table(answer.findings) + fixes(answer.findings) + lines([_totals(answer.findings)])


def health(answer: HostHealth) -> str:
    """The findings, their fixes, what was not checked, and last the verdict."""
    unchecked = lines(f"not checked: {what}" for what in answer.not_checked)
    verdict = verdict_line(answer.verdict, answer.findings)
    return _table(answer.findings) + fixes(answer.findings) + unchecked + verdict


def verdict_line(verdict: Verdict, found: Sequence[Finding]) -> str:
    return lines([f"{verdict}: {_totals(found)}"])


def fixes(found: Sequence[Finding]) -> str:
    """Each once, with the codes that it is for."""
    codes: dict[str, dict[str, None]] = {}
    for finding in found:
        if finding.fix and finding.severity != "note":
            codes.setdefault(finding.fix, {})[finding.code] = None
    return lines(f"fix for {some(list(own))}: {fix}" for fix, own in codes.items())


def _table(found: Sequence[Finding]) -> str:
    rows = [(f.severity, f.code, f.node, f.message) for f in found]
    return table(("SEVERITY", "CODE", "NODE", "MESSAGE"), rows) if rows else ""


def _totals(found: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in found)
    totals = (counted(counts[word], word) for word in get_args(Severity))
    return ", ".join(totals) if found else "no findings"
