"""`ctl up` for someone who has only ssh."""

import os
import re
import signal

import pytest

from harness import processes
from harness.counting import COUNT, assert_counted
from harness.frameworks import copy_example
from harness.waiting import wait_for


@pytest.fixture
def site(make_site):
    return make_site("a", "b").start_sshd()


def leftovers(site):
    files = [path for path in site.folder.glob("*/.[lc]*/**/*") if path.is_file()]
    return files + [processes.command_of(pid) for pid in site.processes()]


def test_from_a_hostfile_to_a_job_and_back_to_nothing(site):
    ctl = site.ctl
    copy_example(ctl, "demo")
    ctl.write("hosts", "\ufeff# ours\r\na slots=2\r\nada@b:2\r\n")
    # In a terminal, which then closes.
    said = site.shell("script -qec 'ctl up --hostfile hosts' /dev/null").stdout
    assert re.search(r"a: copying.*a: .*up.*A cluster of 2 hosts", said, re.S), said
    assert {name: host["address"] for name, host in ctl.hosts().items()} == {
        name: machine.address for name, machine in site.hosts.items()
    }
    trained = ctl("run", "job.yaml", "--set", "hostfile=hosts").stdout
    assert trained.count("learnt y = 3.000x + 1.000") == 4

    job = ctl.submit("id -un; exec sleep 1000", hosts=2)
    ctl.wait_for_output(job, "ada", 2)
    token = next(site.home.glob(".local/**/controller/join-token")).read_text()
    for pid in processes.all_pids():
        shown = [*processes.command_of(pid), *processes.environment_of(pid).values()]
        assert token.strip().split(".")[-1] not in " ".join(shown)
    for copy in site.home.glob(".local/**/join-token"):
        assert copy.stat().st_mode & 0o077 == 0
    pids = [rank["pid"] for rank in ctl.status(job)["ranks"]]
    # The home folder is shared, so the config works on the hosts too.
    assert "RUNNING" in site.shell(f"ssh b {site.programs}/ctl jobs").stdout

    ctl("down")
    assert leftovers(site) == []
    assert not any(processes.command_of(pid) for pid in pids)


def test_each_host_that_fails_is_named_and_can_be_tried_again(make_site):
    site = make_site("a", "b", "c", "d").start_sshd()
    site.hosts["b"].shell("sed -i /^ada:/d /etc/passwd")
    site.hosts["c"].shell("ip rule add ipproto tcp dport 7470 prohibit")
    site.hosts["d"].shell(f"mount --bind -o ro {site.home} {site.home}")
    up = ["up", "--hosts", "a,b c,d,nowhere", "--listen", ":7470"]
    said = site.ctl(*up, status=1).stderr
    assert "a: up" in said
    assert re.search(r"b: failed: .*Permission denied.*'ssh b true' must work", said)
    assert "c: failed: it cannot reach the controller at 10.77.0.1:7470" in said
    assert re.search(r"d: failed: .*Read-only file system", said)
    assert "nowhere: failed: ssh: Could not resolve hostname" in said
    assert "It lacks b, c, d" in said

    site.hosts["c"].shell("ip rule delete ipproto tcp dport 7470 prohibit")
    assert "a: already up" in site.ctl("up", "--hosts", "a,c").stderr
    assert list(site.ctl.hosts()) == ["a", "c"]
    site.ctl("down")
    assert leftovers(site) == []

    assert "no host came up" in site.ctl("up", "--hosts", "b", status=1).stderr
    assert leftovers(site) == []


def test_accounts_may_differ_and_so_may_the_disks(site):
    ctl = site.ctl
    site.hosts["b"].shell(f"mount -t tmpfs empty {ctl.work}")
    ctl("up", "--hosts", "a,ubuntu@b", "--devices", "0,1", "--host-dir", "~/it's here")
    ctl.write("note", "hello")
    output = ctl.run("echo $(id -un) $(cat note) $RANK", hosts=2, gpus=1, upload=True).stdout
    assert sorted(output.splitlines()) == ["[rank 0] ada hello 0", "[rank 1] ubuntu hello 1"]
    ctl("down")
    assert list(site.folder.glob("*/it's here/*")) == []
    assert len(list(site.folder.glob("*/muster-uploads/*/note"))) == 2


def test_a_host_behind_a_jump_host_finds_the_controller(site):
    with open(site.home / ".ssh/config", "a") as config:
        config.write("Host b\n  ProxyJump a\n  RemoteCommand tmux\n")
    site.ctl("up", "--hosts", "b")
    assert site.ctl.run("hostname").stdout == "b\n"


def test_up_again_keeps_a_drain(site):
    ctl = site.ctl
    ctl("up", "--hosts", "a")
    ctl("drain", "a")
    for pid in site.processes("muster-agent"):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not ctl.hosts()["a"]["connected"])
    ctl("up", "--hosts", "a")
    ctl.wait_for_host("a", "DRAINED")


def test_up_again_revives_the_daemons_under_a_running_job(site):
    ctl = site.ctl
    ctl("up", "--hosts", "a,b")
    job = ctl.submit(COUNT, hosts=2)
    ctl.wait_for_output(job, "] 3\n", 2)
    for pid in site.processes("muster-agent") + site.processes("muster-controller"):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not site.processes("muster-controller"))
    assert "Run 'ctl up --hostfile' again" in ctl("jobs", status=1).stderr
    ctl("up", "--hosts", "a,b")
    ctl.write("go", "")
    ctl("wait", job)
    assert_counted(ctl("logs", job).stdout, 2)


def test_down_names_a_host_that_it_cannot_clear(site):
    site.ctl("up", "--hosts", "a,b")
    site.hosts["b"].shell("sed -i s/^ada:/away:/ /etc/passwd")
    said = site.ctl("down", status=1).stderr
    assert "b: failed: " in said
    assert "left on 1 host" in said
    site.hosts["b"].shell("sed -i s/^away:/ada:/ /etc/passwd")
    site.ctl("down")
    assert leftovers(site) == []


def test_up_again_keeps_the_controller_and_the_way_to_it(site):
    site.ctl("up", "--hosts", "a")
    config = site.home / ".config/muster/config.yaml"
    before = config.read_text()
    site.ctl("up", "--hosts", "a")
    assert config.read_text() == before
    for flag in (["--listen", ":7471"], ["--state-dir", "elsewhere"]):
        assert "first remove it" in site.ctl("up", "--hosts", "a", *flag, status=1).stderr


def test_a_cluster_whose_folder_is_on_another_machine_is_not_taken_for_gone(site):
    folder = site.home / "state"
    site.ctl("up", "--hosts", "a", "--state-dir", folder)
    folder.rename(site.home / "out-of-sight")
    for command in (["down"], ["up", "--local", 1]):
        assert "is not on this machine" in site.ctl(*command, status=1).stderr
    (site.home / "out-of-sight").rename(folder)
    site.ctl("down")
    assert leftovers(site) == []
