"""Output is whole, or the command fails; and it destroys nothing."""

import errno
import io
import os
import sys
from pathlib import Path

import pytest

from tests.support.samples import NUMBERS

LABELS = "id,cluster\n007,0\n008,0\n010,0\n011,1\n012,1\n013,1\n"
posix = pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")


class SmallDisk(io.RawIOBase):
    """Takes a few bytes a call, as an unbuffered file may."""

    def __init__(self, room):
        self.room, self.taken = room, b""

    def writable(self):
        return True

    def write(self, data):
        if len(self.taken) >= self.room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self.taken += bytes(data[:7])
        return len(data[:7])


@pytest.mark.parametrize("buffered", [False, True])
@pytest.mark.parametrize("room", [20, 1000])
def test_short_writes_are_finished_or_reported(cluster, monkeypatch, room, buffered):
    disk = SmallDisk(room)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", io.TextIOWrapper(io.BufferedWriter(disk) if buffered else disk))
        outcome = cluster(NUMBERS)
    if room > len(LABELS):
        assert (outcome.status, disk.taken.decode()) == (0, LABELS)
    else:
        assert "standard output: No space left" in outcome.error


def test_a_failed_write_leaves_the_old_file(cluster, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("z.npy").write_text("old")
    cluster(NUMBERS)  # compiling may write files too
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    assert "z.npy: No space left" in cluster(NUMBERS, "--tree", "z.npy").error
    assert Path("z.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["table.csv", "z.npy"]


@posix
@pytest.mark.parametrize("name", ["/dev/fd/{}", "link"])
def test_an_open_file_is_appended_to(cluster, name):
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        Path("link").symlink_to(f"/dev/fd/{log.fileno()}")
        assert cluster(NUMBERS, "--out", name.format(log.fileno())).status == 0
        log.write("after\n")
    assert Path("log").read_text() == f"before\n{LABELS}after\n"


@posix
@pytest.mark.parametrize("name", ["/dev/stdout", "log"])
def test_standard_output_by_another_name_is_appended_to(cluster, name):
    Path("log").write_text("before\n")
    saved = os.dup(1)
    try:
        with open("log", "a") as log:
            os.dup2(log.fileno(), 1)
        assert cluster(NUMBERS, "--out", name).status == 0
    finally:
        os.dup2(saved, 1)
        os.close(saved)
    assert Path("log").read_text() == f"before\n{LABELS}"
