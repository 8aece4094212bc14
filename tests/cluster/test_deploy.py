import os
import subprocess
import sys

import msgspec
import pytest
import yaml

from carto.api.keepers.kubernetes.publisher import MAX_RECORD_BYTES
from carto.cli.serve import serve
from tests.support.shared import ROOT, needs_programs

DEPLOY = ROOT / "deploy"
REASON = "carto: pcie-narrow: the PCIe link of gpu0 at 0000:13:00.0 runs at 32 GT/s x2"


def test_the_manifests_agree_with_the_code_and_confine_each_container():
    files = [path.read_text() for path in DEPLOY.glob("kubernetes/**/*.yaml")]
    documents = [found for text in files for found in yaml.safe_load_all(text)]
    specs = [item.get("spec", {}) for found in documents for item in found.get("items", [found])]
    pods = [spec.get("template", {}).get("spec", spec) for spec in specs]
    containers = [c for p in pods for c in p.get("initContainers", []) + p.get("containers", [])]
    ours = [container for container in containers if container["name"] == "carto"]
    assert len(ours) == 6
    for container in ours:
        names = {setting["name"] for setting in container.get("env", [])}
        assert {n for n in names if "CARTO" in n} <= {option.envvar for option in serve.params}
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
        assert container["livenessProbe"]
    assert f"maxLength: {MAX_RECORD_BYTES}\n" in "".join(files)


@needs_programs("systemd-analyze")
def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = (DEPLOY / "systemd/carto.service").read_text()
    (tmp_path / "carto.service").write_text(unit.replace("/opt/carto/bin/carto", sys.executable))
    for words in (["verify"], ["security", "--offline=true", "--threshold=20"]):
        command = ["systemd-analyze", *words, tmp_path / "carto.service"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture
def health(tmp_path):
    """Runs the Slurm script beside stand-ins. Returns its status and the words of any scontrol."""
    scripts = {
        "sinfo": 'printf "%s\\n" "$REASON" "$REASON"',
        "scontrol": 'printf "%s\\n" "$@"',
        "logger": ":",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(graph, reason, settings=""):
        (tmp_path / "host.json").write_bytes(msgspec.json.encode(graph))
        (tmp_path / "settings").write_text(f"CARTO_INPUT={tmp_path}/host.json\n{settings}")
        environment = {"SLURMD_NODENAME": "n1", "REASON": reason}
        environment["CARTO_HEALTH_SETTINGS"] = tmp_path / "settings"
        environment["PATH"] = f"{tmp_path}:{os.path.dirname(sys.executable)}"
        script = DEPLOY / "slurm/carto-health"
        done = subprocess.run(script, env=environment, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()

    return run


def test_the_health_check_minds_only_its_own_reasons(health, kinds):
    status, words = health(kinds["narrow"], "none")
    assert (status, words[:3]) == (0, ["update", "NodeName=n1", "State=DRAIN"])
    assert words[3].startswith(f"Reason={REASON}")
    assert health(kinds["narrow"], words[3].removeprefix("Reason=")) == (0, [])
    assert health(kinds["narrow"], "new fans") == health(kinds["close"], "new fans") == (0, [])
    assert health(kinds["close"], "none") == (0, [])
    assert health(kinds["close"], REASON) == (0, ["update", "NodeName=n1", "State=UNDRAIN"])
    assert health({"not": "a graph"}, REASON) == (1, [])


def test_the_health_checks_settings(health, kinds, tmp_path):
    (tmp_path / "n1.json").write_bytes(msgspec.json.encode(kinds["close"]))
    _, words = health(kinds["no-gpu"], "none", f"CARTO_EXPECT={tmp_path}/$node.json")
    assert words[3].startswith("Reason=carto: expect-missing: gpu0")
    assert health(kinds["close"], REASON, "CARTO_UNDRAIN=no") == (0, [])


def test_machine_text_in_the_reason_stays_text(health, kinds, tmp_path):
    odd = '$(touch${IFS}ran)"|é\nState=RESUME'
    text = msgspec.json.encode(kinds["narrow"]).replace(b'"gpu0"', msgspec.json.encode(odd))
    _, words = health(msgspec.json.decode(text), "none")
    assert len(words) == 4
    assert "link of $(touch${IFS}ran)'/??\\nState=RESUME at" in words[3]
    assert not (tmp_path / "ran").exists()
