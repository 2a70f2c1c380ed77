"""`upload: true`, for hosts with no shared disk."""

import contextlib
import io
import os
import pwd
import random
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from harness import processes
from harness.ctl import PROGRAMS
from harness.programs import copy_programs
from harness.waiting import WAIT_FOR_GO, wait_for

LIST = "find . -mindepth 1 -printf '%P %y\\n' | LC_ALL=C sort"


@pytest.fixture
def keys(folder):
    return {"upload": True, "upload_to": folder / "uploads", "gpus": 0}


def git(ctl, *arguments):
    subprocess.run(["git", "-C", ctl.work, *arguments], check=True, capture_output=True)


def test_the_snapshot_is_what_git_would_not_ignore(ctl, keys):
    for name in ["train.py", "big.pt", "keep.pt", "out/log", "é \n.txt", "lib/a.py", "lib/a.o"]:
        ctl.write(name, name)
    ctl.write(".gitignore", "*.pt\r\n!keep.pt\r\n/out/\r\njob.yaml\r\n")
    ctl.write("lib/.gitignore", "*.o\n")
    ctl.write("saved/last/a.pt", "")
    ctl.write("run", "#!/bin/sh\necho ran", mode=0o755)
    (ctl.work / "empty").mkdir()
    (ctl.work / "data").symlink_to("/etc")
    os.mkfifo(ctl.work / "pipe")
    expected = (
        "ran\n.gitignore f\n.txt f\ndata l\nempty d\nkeep.pt f\nlib d\nlib/.gitignore f\n"
        "lib/a.py f\nrun f\nsaved d\nsaved/last d\ntrain.py f\né \n"
    )
    for repository in (None, ".", "lib"):
        if repository:
            git(ctl, "init", repository)
        assert ctl.run(f"./run; {LIST}", **keys).stdout == expected


def test_a_repositorys_rules_count_unless_they_ignore_the_whole_folder(ctl, keys):
    git(ctl, "init")
    ctl.write(".gitignore", "*.pt\nscratch/\n")
    for name in ["sub/a.pt", "sub/b.py", "scratch/c.pt"]:
        ctl.write(name, "")
    assert ctl.run(LIST, workdir="sub", **keys).stdout == "b.py f\n"
    assert ctl.run(LIST, workdir="scratch", **keys).stdout == "c.pt f\n"
    refusal = ctl("submit", ctl.job_file("true", **keys), env={"PATH": "/none"}, status=1).stderr
    assert "install git" in refusal


def test_a_repository_that_git_refuses_draws_a_warning(ctl, keys):
    git(ctl, "init")
    ctl.write(".git/config", "[core]\nrepositoryformatversion = 99\n")
    assert "git refuses the repository" in ctl.run("true", **keys).stderr


@pytest.mark.parametrize("when", [".", "nested"])
def test_what_vanishes_meanwhile_is_left_out_with_a_warning(ctl, keys, when):
    """ctl runs git between listing a folder and reading it, which is when this git deletes."""
    for name in ["code/a.tmp", "code/cache/b", "code/kept", "code/nested/.git/HEAD"]:
        ctl.write(name, name)
    code = ctl.work / "code"
    delete = f'[ "$2" -ef {code / when} ] && rm -rf {code}/{{a.tmp,cache,nested}}'
    ctl.write("bin/git", f'#!/bin/bash\n{delete}\nexec {shutil.which("git")} "$@"\n', 0o755)
    ctl.env["PATH"] = f"{ctl.work}/bin:{ctl.env['PATH']}"
    run = ctl.run(LIST, workdir="code", **keys)
    assert run.stdout == "kept f\n"
    (warning,) = [line for line in run.stderr.splitlines() if "what vanished" in line]
    assert all(name in warning for name in ("a.tmp", "cache", "nested"))


def test_links_that_may_lead_nowhere_are_kept_and_named(ctl, keys):
    ctl.write("code/lib/a.py", "")
    links = {"gone": "nothing", "lib/in": "../lib/a.py", "loop": "loop", "out": "..", "root": "/"}
    for name, target in links.items():
        (ctl.work / "code" / name).symlink_to(target)
    run = ctl.run(["readlink", *links], workdir="code", **keys)
    assert run.stdout.split() == list(links.values())
    assert "may lead nowhere on the hosts: gone, loop, out\n" in run.stderr


def test_every_attempt_runs_in_the_one_snapshot_which_outlives_the_job(cluster, ctl, keys):
    blocker = ctl.submit(WAIT_FOR_GO, hosts=2)
    ctl.write("version", "old")
    command = (
        "cat version; echo $MUSTER_ATTEMPT >>tries-$RANK; [ $MUSTER_ATTEMPT = 2 -o $RANK = 1 ]"
    )
    job = ctl.submit(command, hosts=2, restarts=1, **keys | {"gpus": 1})
    ctl.write("version", "new")
    cluster.controller.restart()
    ctl.write("go", "")
    ctl("wait", blocker)
    ctl("wait", job)
    assert ctl("logs", job, "--rank", 0).stdout == "old"
    (made,) = keys["upload_to"].iterdir()
    assert f"folder     {made}, on each host" in ctl("status", job).stdout
    assert (made / "tries-0").read_text() == "1\n2\n"
    wait_for(lambda: not list((cluster.controller.state / "uploads").iterdir()))


@pytest.mark.isolated
def test_a_fetch_outlasts_both_daemons(cluster, ctl, keys, folder):
    data = random.Random(1).randbytes(20 << 20)
    (ctl.work / "data").write_bytes(data)
    check = f"touch {folder}/checking; until [ -e {folder}/go ]; do sleep 0.02; done"
    agent = cluster.agent("c", "--allow-root", "--health-check", check).start()
    job = ctl.submit("cp data copy", hosts="c", **keys)
    wait_for((folder / "checking").exists)
    cluster.controller.send(signal.SIGSTOP)
    (folder / "go").touch()
    wait_for(lambda: list(agent.state.glob("attempts/*/upload.new")))
    agent.stop()
    agent.start(wait=False)
    cluster.controller.restart()
    ctl("wait", job)
    assert next(keys["upload_to"].glob("*/copy")).read_bytes() == data


def test_a_copy_that_is_damaged_or_gone_is_not_run(cluster, ctl, keys):
    for harm, said in [(lambda p: p.write_text("x"), "is damaged"), (os.remove, "lacks it")]:
        ctl("drain", "a")
        wait_for(lambda: not list(cluster.controller.state.glob("uploads/*")))
        job = ctl.submit("true", hosts="a", **keys)
        harm(*cluster.controller.state.glob("uploads/*"))
        ctl("undrain", "a")
        assert said in ctl("wait", job, status=125).stderr


def test_too_much_is_refused_before_any_is_sent(cluster, ctl, keys):
    os.truncate(ctl.write("runs/model.pt", ""), 1 << 30)
    refusal = ctl("submit", ctl.job_file("true", **keys), status=2).stderr
    assert "more than the limit of 1 GiB, and 'runs' alone at least 1.0 GiB" in refusal
    assert not (cluster.controller.state / "uploads").exists()


def test_it_is_unpacked_with_the_users_own_rights(cluster, keys, other_user):
    ctl = cluster.ctl_of(other_user)
    assert "Permission denied" in ctl.run("true", status=125, **keys).stderr
    keys["upload_to"].mkdir()
    keys["upload_to"].chmod(0o777)
    assert ctl.run("stat -c %U . job.yaml", **keys).stdout == f"{other_user}\n" * 2


def test_a_terminal_shows_a_progress_bar(ctl, keys):
    command = " ".join(map(str, ctl.command("submit", ctl.job_file("true", **keys))))
    shown = subprocess.check_output(
        ["script", "-qec", command, "/dev/null"], env=ctl.env, stdin=subprocess.DEVNULL
    )
    assert b"uploading [" + b"#" * 30 + b"]" in shown


@pytest.mark.parametrize(
    "entries",
    [
        [("../escaped", tarfile.REGTYPE, "")],
        [("{outside}/escaped", tarfile.REGTYPE, "")],
        [("link", tarfile.SYMTYPE, "{outside}"), ("link/escaped", tarfile.REGTYPE, "")],
        [("hard", tarfile.LNKTYPE, "{outside}/kept")],
        [("device", tarfile.CHRTYPE, "")],
    ],
)
def test_nothing_is_written_outside_the_folder(folder, entries):
    (folder / "kept").touch()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name.format(outside=folder))
            entry.type, entry.linkname = kind, target.format(outside=folder)
            tar.addfile(entry)
    unpack = [PROGRAMS / "muster-keeper", "--unpack", folder / "job"]
    done = subprocess.run(unpack, input=archive.getvalue(), capture_output=True)
    assert (done.returncode, done.stderr[:27]) == (1, b"cannot unpack the upload: '")
    assert [path.name for path in folder.iterdir()] == ["kept"]


def archive_of_a_read_only_folder():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("data")
        entry.type, entry.mode = tarfile.DIRTYPE, 0o555
        tar.addfile(entry)
        entry = tarfile.TarInfo("data/file")
        entry.size = 1 << 20
        tar.addfile(entry, io.BytesIO(bytes(entry.size)))
    return archive.getvalue()


def test_the_slower_of_two_hosts_on_one_disk_leaves_no_draft(folder, other_user):
    uploads = folder / "uploads"
    uploads.mkdir()
    user = pwd.getpwnam(other_user).pw_uid
    os.chown(uploads, user, -1)
    unpack = [copy_programs(folder) / "muster-keeper", "--unpack", uploads / "job"]
    for _ in range(2):
        subprocess.run(unpack, input=archive_of_a_read_only_folder(), user=user, check=True)
    assert os.listdir(uploads) == ["job"]


@pytest.mark.isolated
def test_a_killed_unpackings_draft_goes_with_the_next_upload_but_a_live_one_stays(folder):
    archive = archive_of_a_read_only_folder()

    def start(name):
        unpack = [PROGRAMS / "muster-keeper", "--unpack", folder / name]
        process = subprocess.Popen(unpack, stdin=subprocess.PIPE)
        process.stdin.write(archive[: len(archive) // 2])
        process.stdin.flush()
        wait_for(lambda: list(folder.glob(f"{name}.partial-*/**/file")))
        return process

    def finish(process):
        process.communicate(archive[len(archive) // 2 :])
        assert process.returncode == 0

    doomed = {name: start(name) for name in ("here", "elsewhere", "old")}
    live = start("live")
    for process in doomed.values():
        process.kill()
        process.communicate()
    for name in ("elsewhere", "old"):
        next(folder.glob(f"{name}.partial-*")).rename(folder / f"{name}.partial-another-boot")
    os.utime(folder / "old.partial-another-boot", (0, time.time() - 25 * 3600))
    finish(start("next"))
    finish(live)
    assert sorted(os.listdir(folder)) == ["elsewhere.partial-another-boot", "live", "next"]
    assert (folder / "live/data/file").stat().st_size == 1 << 20


@pytest.mark.isolated
def test_a_cancel_with_no_grace_leaves_no_draft(ctl, keys):
    # It packs to little, and takes long enough to unpack to be caught at it.
    os.truncate(ctl.write("zeros", ""), 900 << 20)
    job = ctl.submit("true", hosts="a", stop_signal="SIGKILL", **keys)
    wait_for(lambda: list(keys["upload_to"].glob("*.partial-*/**/zeros")))
    (unpacker,) = processes.mentioning(keys["upload_to"])
    os.kill(unpacker, signal.SIGSTOP)
    cancel = ctl.start("cancel", "--now", job)

    def is_signalled():
        try:
            status = Path(f"/proc/{unpacker}/status").read_text()
        except OSError:
            return True
        return int(status.split("ShdPnd:")[1].split()[0], 16) & 1 << signal.SIGTERM - 1

    wait_for(is_signalled)
    with contextlib.suppress(ProcessLookupError):
        os.kill(unpacker, signal.SIGCONT)
    assert cancel.wait() == 0
    assert os.listdir(keys["upload_to"]) == []
