import io
import re
import tarfile
import threading
from random import Random

import pytest

import carto
from carto.probes.scan import scan
from carto.probes.source import tar_members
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


def random_archive(rng, format):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format) as archive:
        for number in range(8):
            depth = rng.choice([1, 30] if format == tarfile.USTAR_FORMAT else [1, 30, 90])
            member = tarfile.TarInfo("säs/" * depth + str(number))
            member.type = rng.choice([tarfile.REGTYPE] * 3 + [b"1", b"2", b"5"])
            content = rng.randbytes(rng.choice([0, 5, 512, 70_000])) if member.isfile() else b""
            if member.issym() or member.islnk():
                member.linkname = "../" * depth + "x"
            member.size, member.mtime = len(content), 1.5
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def listed(members):
    try:
        return [(type, name.rstrip("/"), link, content) for type, name, link, content in members]
    except ValueError:
        return "refused"


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_are_those_that_tarfile_finds(format, monkeypatch):
    rng, by_tarfile = Random(format), tar_members._any_members
    for _ in range(15):
        whole = random_archive(rng, format)
        at = rng.choice([m.start() for m in re.finditer(b"ustar", whole)]) + rng.randrange(
            -257, 300
        )
        changed = whole[:at] + rng.randbytes(1) + whole[at + 1 :]
        for data in whole, changed, whole[:at]:
            with monkeypatch.context() as patch:
                if data is whole:  # none of these needs tarfile
                    patch.delattr(tar_members, "_any_members")
                found = listed(tar_members.members(io.BytesIO(data)))
            assert found == listed(by_tarfile(io.BytesIO(data), 0))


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
