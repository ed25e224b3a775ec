"""Files are replaced whole, by any number of writers, and a killed one leaves nothing for long."""

import os
import signal
import threading

import pytest
from cpuburst.util import files

WRITERS = {
    "file": (lambda path, text: files.write_atomically(str(path), text.encode()), lambda p: p.read_text()),
    "link": (lambda path, text: files.write_link(str(path), text), os.readlink),
}
pytestmark = [
    pytest.mark.parametrize(("write", "read"), WRITERS.values(), ids=WRITERS),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def in_a_process(work):
    if (pid := os.fork()) == 0:
        try:
            work()
        finally:
            os._exit(0)
    return os.waitpid(pid, 0)[1]


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


@pytest.mark.parametrize("elsewhere", [in_a_process, in_a_thread])
def test_a_writer_that_another_overtakes_still_succeeds(tmp_path, monkeypatch, write, read, elsewhere):
    path, replace = tmp_path / "metrics", os.replace

    def overtaken(draft, target):
        monkeypatch.undo()
        elsewhere(lambda: write(path, "quick"))
        assert read(path) == "quick"
        replace(draft, target)

    monkeypatch.setattr(os, "replace", overtaken)
    write(path, "slow")
    assert (read(path), os.listdir(tmp_path)) == ("slow", ["metrics"])


def test_drafts_of_killed_writers_do_not_pile_up(tmp_path, write, read):
    def die_before_the_rename(name):
        os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
        write(tmp_path / name, "never")

    for name in "abc":
        assert in_a_process(lambda name=name: die_before_the_rename(name)) == signal.SIGKILL
        assert len(os.listdir(tmp_path)) == 1
    write(tmp_path / "d", "whole")
    assert (read(tmp_path / "d"), os.listdir(tmp_path)) == ("whole", ["d"])


def test_a_failed_write_names_the_file_and_leaves_no_draft(tmp_path, write, read):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        write(tmp_path / "taken", "text")
    assert (raised.value.filename, os.listdir(tmp_path)) == (str(tmp_path / "taken"), ["taken"])
