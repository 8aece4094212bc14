"""A health check's findings, for people."""

from collections import Counter
from typing import get_args

from carto.graph.findings import Findings, Severity
from carto.text.table import table
from carto.words import counted


def findings(answer: Findings) -> str:
    """One line for each, then their count."""
    if not answer.findings:
        return "no findings\n"
    rows = [(f.severity, f.code, f.node, f.message) for f in answer.findings]
    counts = Counter(finding.severity for finding in answer.findings)
    totals = (counted(counts[word], word) for word in get_args(Severity))
    return table(("SEVERITY", "CODE", "NODE", "MESSAGE"), rows) + ", ".join(totals) + "\n"
