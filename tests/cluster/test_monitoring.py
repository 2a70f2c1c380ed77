"""The HTTP port without a browser, and watching from a terminal or a program."""

import json
import os
import pty
import re
import shutil
import ssl
import subprocess
import sys

import pytest

from harness.ctl import PROGRAMS, ROOT
from harness.waiting import WAIT_FOR_GO, wait_for
from harness.web import Web


@pytest.fixture
def web(ctl):
    return Web(ctl("dashboard").stdout)


def test_nothing_is_read_without_a_key_that_is_whole_and_fresh(ctl, web):
    assert web.address.startswith("127.0.0.1:")
    prefix, token, expiry, signature = web.key.split(".")
    extended = f"{prefix}.{token}.{int(expiry) + 1}.{signature}"
    for path in ("/metrics", "/api/ListHosts"):
        assert web.get(path)[0] == 200
        for key in ("", "view1.", web.key[:-1], extended, "view1.é"):
            assert web.get(path, key)[0] == 401
    brief = ctl("dashboard", "--key", "--valid-for", "1s").stdout.strip()
    wait_for(lambda: web.get("/metrics", brief)[0] == 401)
    assert web.get("/healthz", "") == (200, "ok\n")
    assert web.get("/../muster.db")[0] == 404
    assert web.get("/api/GetJob", body="{")[0] == 400


def test_a_key_has_its_tokens_rights_and_ends_with_it(cluster, ctl):
    ctl.run("echo private; exit 3", status=3, gpus=0)
    web = Web(cluster.ctl_of("ada")("dashboard").stdout)
    status, text = web.call("GetJob", id=1)
    assert (status, "private" in text, "EXITED" in text) == (200, False, True)
    assert web.call("ReadLogs", job_id=1, attempt=1, sources=[0]) == (
        403,
        "job 1 belongs to root\n",
    )
    assert web.call("GetUse", job={"id": 1})[0] == 403
    assert web.call("Cancel", job={"id": 1})[0] == 404
    ctl("token", "revoke", "--user", "ada")
    assert web.call("ListHosts")[0] == 401


def test_beyond_loopback_it_needs_a_certificate(make_cluster, folder):
    command = [
        PROGRAMS / "muster-controller",
        "--state-dir",
        folder / "x",
        "--listen",
        "127.0.0.1:0",
    ]
    for address in (":0", "0.0.0.0:0", "10.0.0.1"):
        refused = subprocess.run([*command, "--web", address], capture_output=True, timeout=60)
        assert (refused.returncode, b"needs --web-cert" in refused.stderr) == (2, True)

    tls = make_cluster().controller.state / "tls"
    flags = [
        "--web",
        "0.0.0.0:0",
        "--web-cert",
        tls / "server.pem",
        "--web-key",
        tls / "server.key",
    ]
    trust = ssl.create_default_context(cafile=tls / "ca.pem")
    trust.check_hostname = False
    web = Web(make_cluster(flags=flags).ctl("dashboard").stdout, trust)
    assert web.link.startswith("https://127.0.0.1:")
    assert web.call("ListHosts") == (200, "{}")


def test_from_another_machine_ctl_serves_the_page(make_cluster, network):
    cluster = make_cluster(network=network).add_hosts("a")
    laptop = network.add("laptop")
    config = cluster.ctl.write(
        "laptop.yaml", cluster.config.read_text().replace("127.0.0.1", "10.77.0.1")
    )
    command = laptop.wrap(["env", f"MUSTER_CONFIG={config}", PROGRAMS / "ctl", "dashboard"])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as served:
        web = Web(served.stdout.readline())
        code = (
            f"from harness.web import Web; web = Web({web.link!r}); "
            "print(web.get('/')[0], web.call('ListHosts')[1])"
        )
        said = subprocess.check_output(laptop.wrap([sys.executable, "-c", code], ROOT / "tests"))
        served.terminate()
    assert said.startswith(b'200 {"hosts":[{"name":"a"')


def test_metrics_count_what_happened_under_the_same_labels(ctl, web):
    before = web.metrics()
    ctl.run("printf 12345", gpus=0)
    ctl.run("exit 3", status=3, restarts=1, gpus=0)
    running = ctl.submit(WAIT_FOR_GO, hosts="a", gpus=1)
    ctl("drain", "b")
    ctl.submit("true", hosts=2)
    ctl.wait_for_state(running, "RUNNING")
    after = web.metrics()
    assert after.keys() == before.keys()
    assert {
        'hosts{state="ready"}': 1,
        'hosts{state="drained"}': 1,
        'gpus{state="in_job"}': 1,
        'gpus{state="free"}': 1,
        'gpus{state="unavailable"}': 2,
        'jobs{state="queued"}': 1,
        'jobs{state="running"}': 1,
        'jobs_ended_total{cause="none"}': 1,
        'jobs_ended_total{cause="exited"}': 1,
        'attempts_ended_total{cause="exited"}': 2,
        "start_seconds_count": 4,
        "teardown_seconds_count": 2,
        "log_lost_bytes_total": 0,
    }.items() <= after.items()
    assert after["log_bytes_total"] > 5


@pytest.mark.isolated
def test_a_full_disk_shows_in_the_health_check(cluster, ctl, small_disk):
    disk = small_disk(cluster.controller, cluster.controller.state)
    web = Web(ctl("dashboard").stdout)
    ctl.wait_for_host("a", "READY")
    disk.fill()
    ctl("submit", ctl.job_file("true"), status=1)
    assert (web.get("/healthz")[0], web.metrics()["store_healthy"]) == (503, 0)


def test_status_shows_what_each_rank_uses_and_the_slow_one(make_cluster, nvml):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle", "idle", "idle"))
    ctl = cluster.ctl
    hog = "python3 -c 'import time; x = b\"x\" * (100 << 20); time.sleep(1000)'"
    job = ctl.submit(f"[ $RANK != 0 ] || {hog}; {WAIT_FOR_GO}")
    ctl.wait_for_state(job, "RUNNING")
    nvml("busy", "idle", "busy")
    watch = ctl.start("status", "--watch")
    rows = r"\n0 .* running +90% +0 B +\d+% +1\d\d\.\d MiB .*\n1 .* running, slow +10% +1.0 GiB"
    wait_for(lambda: re.search(rows, watch.stdout))
    web = Web(ctl("dashboard").stdout)
    figures = web.metrics()
    assert (figures["gpus_measured"], figures["gpus_busy"]) == (3, pytest.approx(1.9))
    ctl("cancel")
    assert watch.wait() == 0
    assert "job 1 was cancelled" in watch.stdout
    (history,) = json.loads(web.call("GetUse", history_ranks=[2, 2, 9])[1])["histories"]
    assert (history["rank"], history["gpu_memory_bytes"][-1]) == (2, pytest.approx(2 << 30))


def test_status_marks_a_rank_for_as_long_as_it_is_paused(ctl):
    job = ctl.submit(["sh", "-c", "[ $RANK = 0 ] || kill -STOP $$; exec sleep 1000"], gpus=2)
    wait_for(lambda: re.search(r"\n0 .* running .*\n1 .* paused by a", ctl("status").stdout))
    ctl("signal", "CONT", job)
    wait_for(lambda: re.search(r"\n1 .* running ", ctl("status").stdout))


def test_a_terminal_shows_what_a_job_waits_for(ctl):
    reader, writer = pty.openpty()
    file = ctl.job_file("echo done", precheck=[f"[ $MUSTER_HOST = a ] || {WAIT_FOR_GO}"], hosts=2)
    shown = bytearray()

    def has_shown(pattern):
        shown.extend(os.read(reader, 4096))
        return re.search(pattern, shown)

    ctl("drain", "b")
    with subprocess.Popen(ctl.command("run", file), env=ctl.env, stdout=writer, stderr=writer):
        wait_for(
            lambda: has_shown(rb"queued for [\d.]+s, waiting for a host: b is drained by root\r")
        )
        ctl("undrain", "b")
        wait_for(lambda: has_shown(rb"preparing for [\d.]+s, waiting for b to get ready\r"))
        ctl.write("go", "")
    os.close(reader)
    os.close(writer)


def test_the_python_client_submits_and_follows_a_job(ctl, folder):
    client = shutil.copy(ROOT / "examples/client/client.py", folder)
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    protos = [path.relative_to(ROOT) for path in ROOT.glob("proto/*.proto")]
    subprocess.run(
        [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *protos], cwd=ROOT, check=True
    )
    command = [sys.executable, client, "[ $RANK = 0 ] || { echo from $RANK; exit 4; }"]
    done = subprocess.run(command, env=ctl.env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (4, "from 1\n")
    assert "FAILED rank 1 on a exited with status 4" in done.stderr
