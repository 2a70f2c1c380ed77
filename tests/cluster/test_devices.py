"""GPU discovery, against a stand-in for NVIDIA's library."""

import pytest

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


def test_local_clusters_share_out_this_machines_gpus(lone_ctl, nvml):
    lone_ctl.env |= nvml(*["idle"] * 4)
    run = lone_ctl("run", "--local", lone_ctl.job_file(SHOW, hosts=2, gpus=8))
    assert "local1 gets 2 ranks on 2 GPUs of this machine's" in run.stderr
    assert "[rank 3] 2,3 PCI_BUS_ID" in run.stdout
    lone_ctl("up", "--local", 2)
    assert [gpu["id"] for gpu in lone_ctl.hosts()["local1"]["gpus"]] == ["2", "3"]
