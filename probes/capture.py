"""A machine as one small archive, which replays to the same graph."""

from carto.probes.anonymise import anonymised
from carto.probes.scan import scan
from carto.probes.source.base import Source
from carto.probes.source.recording import RecordingSource


def capture(source: Source, *, keep_identifiers: bool = False) -> bytes:
    recorder = RecordingSource(source)
    scan(recorder)
    recording = recorder.recording
    return (recording if keep_identifiers else anonymised(recording)).archive()
