"""What drains a host with no admin, how many at most, and how they come back."""

import pytest

from harness.nvml import report_xid
from harness.waiting import wait_for

pytestmark = pytest.mark.isolated

ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


def states(ctl):
    return "".join(host["state"][0] for host in ctl.hosts().values())


def test_a_count_of_no_errors_is_no_hardware_fault(ctl):
    ctl.run("echo 0 uncorrectable ECC errors; exit 1", 1, restarts=1)
    assert (ctl.status()["cause"]["kind"], states(ctl)) == ("EXITED", "RR")


def test_what_a_job_prints_moves_only_that_job(ctl):
    script = f"echo $MUSTER_HOST; [ $MUSTER_ATTEMPT = 2 ] || {{ echo '{ECC}'; exit 1; }}"
    assert ctl.run(script, gpus=1, restarts=1).stdout == f"a\n{ECC}\nb\n"
    assert ctl.status()["attempts"][0]["cause"]["kind"] == "HARDWARE"
    assert states(ctl) == "RR"
    assert ctl.run("echo $MUSTER_HOST", gpus=1).stdout == "a\n"

    # With no other host free, it stays where it is rather than wait.
    ctl.wait_for_state(ctl.submit("sleep 600", hosts=["b"]), "RUNNING")
    assert ctl.run(script, gpus=1, restarts=1).stdout == f"a\n{ECC}\na\n"


def test_the_cap_holds_drains_back_and_says_so(make_cluster, nvml, folder):
    cluster = make_cluster(flags=["--max-auto-drains", "1"])
    ctl = cluster.add_hosts("a", "b", gpus=None, env=nvml("idle")).add_hosts("c", gpus=1).ctl
    report_xid(folder, 0, 79)
    held = wait_for(lambda: [host for host in ctl.hosts().values() if host.get("warnings")])[0]
    (drained,) = {"a", "b"} - {held["name"]}
    warning = "is not drained, since --max-auto-drains has been reached, although GPU 0 reported"
    assert warning in ctl("hosts").stdout
    assert f"host {held['name']} {warning}" in cluster.controller.log
    cluster.controller.restart()
    for name, state in [(drained, "DRAINED"), (held["name"], "READY"), ("c", "READY")]:
        ctl.wait_for_host(name, state)
    ctl.run("true", hosts=[held["name"]])

    # An admin takes the first over, which makes room for the second.
    ctl("drain", drained)
    assert states(ctl) == "DDR"


def test_a_cap_that_makes_no_sense_is_refused(make_cluster):
    controller = make_cluster().controller
    controller.stop()
    controller.command += ["--max-auto-drains", "200%"]
    assert controller.start(wait=False).process.wait(60) == 2
    assert "is not a number of hosts, nor like 25%" in controller.log


@pytest.mark.parametrize(("flags", "drained"), [(["--max-auto-drains", "100%"], 4), ([], 1)])
def test_hosts_come_back_when_their_health_check_passes_again(make_cluster, folder, flags, drained):
    check = f"echo $MUSTER_GPU_IDS >>{folder}/seen-$MUSTER_HOST; [ ! -e {folder}/sick ]"
    cluster = make_cluster(flags=["--host-timeout", "5s", *flags])
    ctl = cluster.add_hosts(*"abcd", gpus=2, flags=["--health-check", check]).ctl
    (folder / "sick").touch()
    for name in "abcd":
        ctl.run("true", 125, hosts=[name], gpu_ids=[1])
    assert states(ctl) == ("D" * drained).ljust(4, "R")
    job = ctl.submit("true", hosts=4)
    wait_for(lambda: (folder / "seen-a").read_text().startswith("1\n1\n"))
    cluster.controller.restart()
    cluster.agents["a"].restart()
    assert ctl.hosts()["a"]["state"] == "DRAINED"

    (folder / "sick").unlink()
    ctl("wait", job)
    wait_for(lambda: not any(host["warnings"] for host in ctl.hosts().values()))
    assert states(ctl) == "RRRR"
    assert "host a is back in service" in cluster.controller.log


def test_a_host_that_an_admin_drained_stays_drained_when_it_is_well(make_cluster, folder):
    check = ["--health-check", f"[ ! -e {folder}/sick ]"]
    cluster = make_cluster().add_hosts("a", flags=check)
    (folder / "sick").touch()
    cluster.ctl.run("true", 125, hosts=["a"])
    cluster.ctl("drain", "a", "--reason", "new cables")
    (folder / "sick").unlink()
    wait_for(lambda: "the health check passes again" in cluster.agents["a"].log)
    assert cluster.ctl.hosts()["a"]["reason"].endswith("new cables")


def test_a_gpu_that_needed_a_reset_comes_back_with_its_hosts_restart(
    make_cluster, network, nvml, folder
):
    cluster = make_cluster(network=network).add_hosts("a", gpus=None, env=nvml("idle"))
    report_xid(folder, 0, 158)
    assert "Xid 158" in cluster.ctl.wait_for_host("a", "DRAINED")["reason"]
    cluster.agents["a"].restart()
    assert states(cluster.ctl) == "D"
    cluster.cut_power("a")
    cluster.agents["a"].start()
    assert states(cluster.ctl) == "R"
