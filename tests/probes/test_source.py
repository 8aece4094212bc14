import io
import re
import tarfile
import threading

import pytest

import carto
from carto.probes.scan import scan
from carto.probes.source.deadline import Deadline
from carto.probes.source.directory import DirectorySource
from tests.support.machines import Machine


def archive_of(machine, path, name="."):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        archive.add(machine.root, name)
    return path


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path / "machine")
    machine.ethernet("eth0", machine.pci("00:01.0/01:00.0", "ethernet", 0))
    return machine


@pytest.mark.parametrize("wrapper", [".", "node17"])
def test_an_archive_gives_the_same_graph(machine, tmp_path, wrapper):
    archive = archive_of(machine, tmp_path / "a.tar.gz", wrapper)
    assert carto.load(archive).graph() == machine.load().graph() == carto.load(tmp_path).graph()


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_truncated_archive_is_refused(machine, tmp_path, name):
    archive = archive_of(machine, tmp_path / name)
    data = archive.read_bytes()
    archive.write_bytes(data[: len(data) // 1024 * 512])
    with pytest.raises(carto.BadInput, match=f"{name}: .*truncated"):
        carto.load(archive)


@pytest.mark.parametrize(
    ("name", "link"), [("../x", ""), ("/x", ""), ("sys/x", "../../x"), ("x", "/")]
)
def test_a_member_that_points_outside_is_refused(tmp_path, name, link):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(member, io.BytesIO())
    with pytest.raises(carto.BadInput, match="points outside"):
        carto.load(tmp_path / "a.tar")


@pytest.mark.parametrize("link", ["{outside}", "../../../../outside", "hostname"])
def test_no_link_leads_out_of_the_root(machine, tmp_path, link):
    (tmp_path / "outside").write_text("secret")
    hostname = machine.root / "proc/sys/kernel/hostname"
    hostname.unlink()
    hostname.symlink_to(link.format(outside=tmp_path / "outside"))
    assert machine.load().hostname is None


def test_watched_calls_share_a_thread_until_one_stalls():
    deadline, released, runs = Deadline(0.05), threading.Event(), []

    def work():
        runs.append([deadline.call(threading.current_thread) for _ in range(2)])
        with pytest.raises(TimeoutError):
            deadline.call(released.wait)
        runs.append("ended")

    deadline.watch(work)
    released.set()
    (first, second), _, ended = runs
    first.join()
    assert (first, ended, len(runs)) == (second, "ended", 3)
    assert deadline.call(released.wait)


def test_a_wrong_path_is_named(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(carto.BadInput, match=re.escape(str(path))):
            carto.load(path)


def test_shared_files_are_read_once_for_each_group(server_root):
    reads = []

    class Counting(DirectorySource):
        def file_bytes(self, path, may_stall, size=None):
            reads.append(path)
            return super().file_bytes(path, may_stall)

    scan(Counting(str(server_root)))
    endings = ("thread_siblings_list", "index3/shared_cpu_list", "core_siblings_list")
    assert [sum(path.endswith(end) for path in reads) for end in endings] == [192, 24, 2]
