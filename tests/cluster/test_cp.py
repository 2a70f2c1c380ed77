"""ctl cp fetches what a job has left, and writes nowhere but in its destination."""

import os

import pytest

from harness.waiting import WAIT_FOR_GO, wait_for


@pytest.fixture
def here(folder):
    (folder / "here").mkdir()
    return folder / "here"


def test_files_and_folders_come_whole_from_a_job_that_runs_or_has_ended(cluster, ctl, here):
    weights = os.urandom(5 << 20)
    ctl.write("out/deep/run.sh", "true", mode=0o4755)
    (ctl.work / "out/model.pt").write_bytes(weights)
    (ctl.work / os.fsdecode(b"out/odd \xff\n")).touch()
    (ctl.work / "out/latest").symlink_to("deep")
    os.mkfifo(ctl.work / "out/pipe")
    job = ctl.submit(WAIT_FOR_GO, hosts=2)
    ctl.wait_for_state(job, "RUNNING")
    assert "copied 5.0 MiB" in ctl("cp", f"{job}:out/model.pt", here / "early.pt").stderr
    ctl.write("go", "")
    ctl("wait")

    ctl.write(here / "out/mine", "kept")
    assert "left out" in ctl("cp", "job:out/", here, "--host", "b").stderr
    assert (here / "early.pt").read_bytes() == (here / "out/model.pt").read_bytes() == weights
    assert sorted(os.listdir(os.fsencode(here / "out"))) == [
        *(b"deep", b"latest", b"mine", b"model.pt", b"odd \xff\n")
    ]
    assert os.readlink(here / "out/latest") == "deep"
    assert (here / "out/deep/run.sh").stat().st_mode & 0o4100 == 0o100
    ctl("cp", f"{job}:out/latest", here / "followed")
    assert os.listdir(here / "followed") == ["run.sh"]

    assert "No such file" in ctl("cp", f"{job}:nothing", here, status=1).stderr
    assert "no host 'c'" in ctl("cp", f"{job}:out", here, "--host", "c", status=1).stderr
    assert "only from a job" in ctl("cp", "out", f"{job}:", status=2).stderr
    assert sorted(os.listdir(here)) == ["early.pt", "followed", "out"]
    wait_for(lambda: not cluster.keepers())
    assert len(ctl("jobs").stdout.splitlines()) == 2


def test_a_link_that_an_earlier_copy_left_is_never_written_through(ctl, folder, here):
    outside = ctl.write(folder / "outside/file", "mine").parent
    ctl.run(f"mkdir out; ln -s {outside} out/folder; ln -s {outside}/file out/file", gpus=0)
    ctl("cp", "1:out", here)
    ctl.run("rm out/*; mkdir out/folder; echo theirs | tee out/file out/folder/file", gpus=0)
    assert "cannot write" in ctl("cp", ":out", here, status=1).stderr
    assert "cannot write" in ctl("cp", ":out/folder", here / "out", status=1).stderr
    assert (here / "out/file").read_text() == "theirs\n"
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "mine")]


def test_a_copy_never_replaces_its_own_source(ctl):
    log = ctl.write("out/log", "line\n")
    ctl.run("true", gpus=0)
    inode = log.stat().st_ino
    assert "is the job's own folder" in ctl("cp", ":out", ".", status=1).stderr
    ctl("cp", ":out/log", "out")
    assert (log.stat().st_ino, os.listdir(log.parent)) == (inode, ["log"])
    (ctl.work / "latest").symlink_to(log)
    ctl("cp", ":latest", ".")
    assert (ctl.work / "latest").is_symlink()
    ctl("cp", ":out", "out/backup")
    assert os.listdir(log.parent / "backup") == ["log"]
