"""Generated requests to a real server get only the answers that its OpenAPI description allows.

For a long run, add the phase `coverage`, and put `--max-time=300` for the number of examples.
"""

import shutil
import subprocess
import sys

from tests.support.serving import running_server
from tests.support.shared import ROOT

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def test_no_server_error_and_no_undescribed_answer(tmp_path):
    (hosts := tmp_path / "hosts").mkdir()
    for name in ("n01", "n05"):
        shutil.copy(ROOT / "examples/server.json", hosts / f"{name}.json")
    options = (ROOT / "examples/serve.options").read_text().split()
    with running_server(*options, "--hosts", hosts, cwd=ROOT) as (_, url):
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"),
            f"--checks={CHECKS}",
            "--exclude-path=/v1/events",  # it never ends
            "--phases=examples,fuzzing",
            "--max-examples=8",
            "--seed=1",
            "--generation-database=none",
            "--suppress-health-check=all",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " generated" in done.stdout
