"""GPU discovery, against a stand-in for NVIDIA's library."""

import pytest

from harness.nvml import holds_gpus, report_xid
from harness.waiting import WAIT_FOR_GO, wait_for

SHOW = "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER"


def test_gpus_are_found_and_numbered_as_cuda_will(make_cluster, nvml):
    env = nvml("9 idle NVIDIA A100", "5 hidden NVIDIA A100", "2 idle NVIDIA T4")
    ctl = make_cluster().add_hosts("a", gpus=None, env=env).ctl
    gpus = ctl.hosts()["a"]["gpus"]
    assert [(gpu["id"], gpu["model"]) for gpu in gpus] == [("0", "NVIDIA T4"), ("1", "NVIDIA A100")]
    assert "1 x NVIDIA A100, 1 x NVIDIA T4  2/2" in ctl("hosts").stdout
    assert ctl.run(SHOW, gpu_ids=[1]).stdout == "1 PCI_BUS_ID\n"
    assert "a has no GPU 2; it has 0,1" in ctl.run(SHOW, gpu_ids=[2], status=125).stderr


def test_an_agent_keeps_to_its_own_mask(make_cluster, nvml):
    env = nvml(*["idle"] * 4) | {"CUDA_VISIBLE_DEVICES": "1,GPU-bus3"}
    ctl = make_cluster().add_hosts("a", gpus=None, env=env).ctl
    assert [gpu["id"] for gpu in ctl.hosts()["a"]["gpus"]] == ["1", "3"]


def test_a_gpu_that_another_process_uses_is_not_handed_out_by_count(make_cluster, nvml):
    ctl = make_cluster().add_hosts("a", gpus=None, env=nvml("busy", "idle")).ctl
    assert "1/2   -     GPU 0 is in use outside Muster" in ctl("hosts").stdout
    assert ctl.run(SHOW, gpus=1).stdout == "1 PCI_BUS_ID\n"
    assert ctl.run(SHOW, gpu_ids=[0]).stdout == "0 PCI_BUS_ID\n"
    job = ctl.submit(SHOW)
    assert ctl.status(job)["waiting_for"] == "1 GPU on a (in use by processes outside Muster)"
    nvml("idle", "idle")
    ctl("wait", job)


@pytest.mark.parametrize(
    ("states", "trouble"),
    [(["mismatch of versions"], "differ in version"), (["idle", "lost"], "fallen off the bus")],
)
def test_a_broken_driver_is_shown_and_fails_the_check(make_cluster, nvml, states, trouble):
    ctl = make_cluster().add_hosts("a", gpus=None, env=nvml(*states)).ctl
    assert trouble in ctl("hosts").stdout
    assert trouble in ctl("check", status=1).stdout
    assert trouble in ctl.wait_for_host("a", "DRAINED")["reason"]
    nvml("idle", "idle")
    ctl.wait_for_host("a", "READY")
    assert ctl.run("echo $WORLD_SIZE").stdout.count("] 2\n") == 2


@pytest.mark.parametrize("spare", [True, False])
@pytest.mark.parametrize("left", [["idle", "lost"], ["idle"]], ids=["lost", "gone"])
def test_a_restart_never_has_fewer_ranks(make_cluster, nvml, folder, left, spare):
    # With no drain to protect it.
    cluster = make_cluster(flags=["--max-auto-drains", "0"])
    env = nvml("idle", "idle")
    ctl = cluster.add_hosts("a", gpus=None, env=env).ctl
    script = f"echo of $WORLD_SIZE; {WAIT_FOR_GO}; [ $MUSTER_ATTEMPT = 2 ]"
    job = ctl.submit(script, restarts=1)
    ctl.wait_for_state(job, "RUNNING")
    if spare:
        (folder / "spare").write_text("0 idle T4\n1 idle T4\n2 idle T4\n")
        cluster.add_hosts("b", gpus=None, env=env | {"FAKE_NVML": str(folder / "spare")})
    nvml(*left)
    cluster.agents["a"].restart()
    ctl.write("go", "")
    if not spare:
        why = "fallen off the bus" if "lost" in left else "has 1 GPU, where the job had 2"
        assert why in ctl.wait_for_state(job, "QUEUED")["waiting_for"]
        nvml("idle", "idle")
        cluster.agents["a"].restart()
    ctl("wait", job)
    assert ctl("logs", job).stdout.count("of 2\n") == ctl.status(job)["rank_count"] == 2


def test_a_gpu_that_is_lost_under_a_job_keeps_new_jobs_off_its_host(make_cluster, nvml):
    ctl = make_cluster().add_hosts("a", gpus=None, env=nvml("idle", "idle")).ctl
    job = ctl.submit(WAIT_FOR_GO, gpus=1)
    ctl.wait_for_state(job, "RUNNING")
    nvml("idle", "lost")
    host = ctl.wait_for_host("a", "DRAINED")
    assert host["reason"] == "cannot use GPU 1: it has fallen off the bus; restart the host"
    assert len(host["gpus"]) == 2
    ctl.write("go", "")
    ctl("wait", job)


def test_a_host_that_comes_back_with_fewer_gpus_is_drained_until_it_has_them(make_cluster, nvml):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle", "idle"))
    nvml("idle")
    cluster.agents["a"].restart()
    assert cluster.ctl.hosts()["a"]["reason"] == "is drained because it had 2 GPUs and now has 1"
    nvml("idle", "idle")
    cluster.agents["a"].restart()
    assert cluster.ctl.hosts()["a"]["state"] == "READY"


@pytest.mark.isolated
def test_a_driver_that_hangs_keeps_no_restarted_agent_from_stopping_ranks(make_cluster, nvml):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle"))
    cluster.ctl.wait_for_state(cluster.ctl.submit("sleep 600"), "RUNNING")
    nvml("hung")
    cluster.agents["a"].restart()
    cluster.ctl("cancel")
    assert cluster.ctl.hosts()["a"]["reason"] == "gets no answer from its GPUs' driver"
    nvml("idle")
    cluster.ctl.wait_for_host("a", "READY")


def test_the_agent_lets_go_of_a_drained_hosts_gpus_once_they_are_idle(make_cluster, nvml, folder):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle"))
    ctl, agent = cluster.ctl, cluster.agents["a"]
    assert holds_gpus(agent, folder)
    ctl("drain", "a")
    wait_for(lambda: not holds_gpus(agent, folder))
    ctl("undrain", "a")
    wait_for(lambda: holds_gpus(agent, folder))
    report_xid(folder, 0, 110)
    assert "Xid 110" in ctl.wait_for_host("a", "DRAINED")["reason"]
    wait_for(lambda: not holds_gpus(agent, folder))


def test_a_driver_that_is_removed_and_installed_again_is_found(make_cluster, nvml, folder):
    env = nvml("mismatch of versions")
    link = folder / "libraries/libnvidia-ml.so.1"
    link.parent.mkdir()
    library = f"{env['LD_LIBRARY_PATH']}/{link.name}"
    link.symlink_to(library)
    env["LD_LIBRARY_PATH"] = str(link.parent)
    ctl = make_cluster().add_hosts("a", gpus=None, env=env).ctl
    link.unlink()
    wait_for(lambda: "lost NVIDIA's library" in ctl("hosts").stdout)
    nvml("idle")
    link.symlink_to(library)
    assert len(ctl.wait_for_host("a", "READY")["gpus"]) == 1


def test_mig_is_named(make_cluster, nvml):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle", "mig"))
    for command in ("hosts", "check"):
        assert "MIG is on for GPU 1" in cluster.ctl(command).stdout
    cluster.add_hosts("b", gpus=None, env=nvml("mig") | {"CUDA_VISIBLE_DEVICES": "MIG-c6d4f1ef"})
    assert "was given MIG instances" in cluster.ctl.wait_for_host("b", "DRAINED")["reason"]


def test_a_rank_on_another_jobs_gpu_is_warned_of(make_cluster, nvml, folder):
    ctl = make_cluster().add_hosts("a", gpus=None, env=nvml("idle", "idle", "idle")).ctl
    use = f"echo {{}} $$ >>{folder}/gpus.processes; {WAIT_FOR_GO}"
    owner = ctl.submit(use.format(0), gpu_ids=[0])
    ctl.wait_for_state(owner, "RUNNING")
    intruder = ctl.submit(use.format("$((1 - RANK))"), gpu_ids=[1, 2])
    warning = (
        f"rank 1 uses GPU 0 on a, which belongs to job {owner}; do not set CUDA_VISIBLE_DEVICES"
    )
    (given,) = wait_for(lambda: ctl.status(intruder)["warnings"])
    assert given.startswith(warning)
    assert ctl.status(owner)["warnings"] == [f"job {intruder} also uses this job's GPU 0 on a"]
    ctl.write("go", "")
    assert f"warning: {warning}" in ctl("wait", intruder).stderr
    assert ctl("logs", intruder).stderr.count(warning) == 1


def test_local_clusters_share_out_this_machines_gpus(lone_ctl, nvml):
    lone_ctl.env |= nvml(*["idle"] * 4)
    run = lone_ctl("run", "--local", lone_ctl.job_file(SHOW, hosts=2, gpus=8))
    assert "local1 gets 2 ranks on 2 GPUs of this machine's" in run.stderr
    assert "[rank 3] 2,3 PCI_BUS_ID" in run.stdout
    lone_ctl("up", "--local", 2)
    assert [gpu["id"] for gpu in lone_ctl.hosts()["local1"]["gpus"]] == ["2", "3"]
