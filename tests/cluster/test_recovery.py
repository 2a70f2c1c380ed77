"""Restarts, drained hosts, the choice of hosts, and notices."""

import json
import re

import pytest

from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated

FAIL_ONCE = "[ $MUSTER_ATTEMPT$RANK = 11 ] && exit 3; [ $MUSTER_ATTEMPT = 2 ] || sleep 600"


def hosts_by_attempt(status):
    return [[host["name"] for host in attempt["hosts"]] for attempt in status["attempts"]]


def test_a_restart_keeps_the_id_hosts_and_gpus_and_takes_a_new_port(ctl):
    script = f"""exec 9>lock$RANK; flock -n 9 || exit 99
        count=$TORCHELASTIC_RESTART_COUNT/$TORCHELASTIC_MAX_RESTARTS
        echo $MUSTER_ATTEMPT $count $MUSTER_HOST $CUDA_VISIBLE_DEVICES $KEY
        echo $MASTER_PORT >>ports; touch up$RANK; until [ -e up0 ]; do sleep 0.02; done
        {FAIL_ONCE}"""
    ctl.env["KEY"] = "kept"
    run = ctl.run(
        script, hosts=["b", "a"], gpus=1, restarts=3, setup="echo again", env={"KEY": None}
    )
    assert sorted(run.stdout.splitlines()) == sorted(
        ["[a] again", "[b] again"] * 2
        + [f"[rank {r}] {n} {n - 1}/3 {host} 0 kept" for n in (1, 2) for r, host in enumerate("ba")]
    )
    assert len(set((ctl.work / "ports").read_text().split())) == 2
    assert re.search(
        r"attempt 1 failed after \S+: rank 1 on a \(GPU 0\) exited with status 3", run.stderr
    )
    assert re.search(r"job 1 succeeded after \S+, in attempt 2\n$", run.stderr)

    status = ctl.status()
    assert (status["attempt"], status["cause"]["kind"]) == (2, "NONE")
    assert [attempt["cause"]["kind"] for attempt in status["attempts"]] == ["EXITED", "NONE"]
    assert 0 < status["running_share"] < 1
    assert re.search(
        r"running +\d+% of its time.*\n1 .* rank 1 on a .*\n2 ", ctl("status").stdout, re.S
    )
    assert ctl("logs", "--rank", 1, "--attempt", 1).stdout.startswith("1 0/3")
    assert ctl("logs", "--rank", 1).stdout.startswith("2 1/3")


def test_a_restart_goes_before_jobs_that_were_waiting(ctl):
    ctl.wait_for_state(ctl.submit("until [ -e free ]; do sleep 0.02; done", hosts=["a"]), "RUNNING")
    earlier = ctl.submit("true", hosts=["a", "b"], gpus=1)
    restarting = ctl.submit(
        f"{WAIT_FOR_GO}; [ $MUSTER_ATTEMPT = 2 ]", hosts=["b"], gpu_ids=[1], restarts=1
    )
    later = ctl.submit("sleep 600", hosts=["b"], gpu_ids=[1])
    ctl.write("go", "")
    ctl("wait", restarting)
    assert ctl.status(earlier)["state"] == "QUEUED"
    ctl.wait_for_state(later, "RUNNING")


def test_a_hang_is_restarted_and_a_cancel_or_timeout_is_not(ctl):
    ctl.run("[ $MUSTER_ATTEMPT = 2 ] || sleep 600", gpus=0, restarts=1, hang_timeout=1)
    ctl.run("sleep 600", 124, gpus=0, restarts=5, timeout="1s")
    assert ctl.status()["attempt"] == 1

    # Not even one that comes while a failure is being torn down.
    script = """trap '' TERM; touch up$RANK; [ $RANK = 0 ] && sleep 600
        until [ -e up0 ]; do sleep 0.02; done; exit 1"""
    job = ctl.submit(script, restarts=5, failure_grace="10m")
    ctl.wait_for_state(job, "STOPPING")
    ctl("cancel", "--now")
    assert (ctl.status()["state"], ctl.status()["attempt"]) == ("CANCELLED", 1)


def test_max_restarts_in_a_pasted_line_fills_the_key(lone_ctl):
    line = "command: torchrun --max-restarts 2 t.py\n"
    shown = lone_ctl("run", "--local", "--dry-run", lone_ctl.write("job.yaml", line)).stdout
    assert "TORCHELASTIC_MAX_RESTARTS=2" in shown
    refused = lone_ctl("submit", "job.yaml", "--set", "restarts=0", status=2)
    assert "contradicts the job's restarts: 0" in refused.stderr


@pytest.fixture
def three_hosts(make_cluster, network):
    return make_cluster(network=network, flags=["--host-timeout", "3s"]).add_hosts(
        "a", "b", "c", gpus=1
    )


def test_a_chosen_host_that_is_lost_gives_its_place_to_a_spare(three_hosts, network):
    ctl = three_hosts.ctl
    busy = ctl.submit(WAIT_FOR_GO, hosts=["c"])
    script = "echo $MUSTER_HOST $MASTER_ADDR; [ $MUSTER_ATTEMPT = 2 ] || sleep 600"
    run = ctl.start("run", ctl.job_file(script, hosts=2, restarts=1))
    wait_for(lambda: run.stdout.count("10.77.0.10") == 2)
    network.cut("a")
    wait_for(lambda: "queued, waiting for 1 GPU on c (in use by job 1)" in run.stderr)
    assert "attempt 1 failed" in ctl("status").stdout

    # It holds on to its other host meanwhile, through a restart of the controller too.
    thief = ctl.submit("true", hosts=["b"])
    three_hosts.controller.restart()
    ctl.wait_for_host("b", "READY")
    assert ctl.status(thief)["state"] == "QUEUED"
    ctl.write("go", "")
    assert run.wait() == 0
    assert hosts_by_attempt(ctl.status(2)) == [["a", "b"], ["c", "b"]]
    assert "[rank 1] b 10.77.0.12" in run.stdout
    assert "[a] job 2 on a" in ctl("logs", 2, "--attempt", 1).stderr
    ctl("wait", busy)


def test_a_named_host_is_waited_for_until_its_old_ranks_are_gone(three_hosts, network):
    ctl = three_hosts.ctl
    script = (
        "exec 9>lock$RANK; flock -n 9 || exit 99; echo up; [ $MUSTER_ATTEMPT = 2 ] || sleep 600"
    )
    job = ctl.submit(script, hosts=["a", "b"], restarts=1)
    ctl.wait_for_output(job, "up", 2)
    network.cut("b")
    assert ctl.wait_for_state(job, "QUEUED")["waiting_for"] == "b, which has stopped answering"
    network.heal("b")
    ctl("wait")
    assert hosts_by_attempt(ctl.status()) == [["a", "b"]] * 2


def test_a_drained_host_finishes_its_jobs_and_takes_no_more(cluster, ctl):
    running = ctl.submit(WAIT_FOR_GO, hosts=["a"], gpus=1)
    ctl.wait_for_state(running, "RUNNING")
    assert "running jobs go on: 1" in ctl("drain", "a", "--reason", "a fan is loud").stderr
    cluster.controller.restart()
    assert re.fullmatch(
        r"is drained by \S+: a fan is loud", ctl.wait_for_host("a", "DRAINED")["reason"]
    )
    ctl.wait_for_host("b", "READY")
    assert ctl.run("echo $MUSTER_HOST", gpus=1).stdout == "b\n"
    waiting = ctl.submit("true", hosts=["a"], gpus=1)
    assert "a fan is loud" in ctl.status(waiting)["waiting_for"]
    ctl.write("go", "")
    ctl("wait", running)
    assert "has no host 'aa'" in ctl("undrain", "a", "aa", status=1).stderr
    assert ctl.status(waiting)["state"] == "QUEUED"
    assert ctl("undrain", "a,b").stderr == "a takes jobs\nb takes jobs\n"
    ctl("wait", waiting)


def test_a_failed_health_check_drains_the_host_and_the_job_goes_elsewhere(make_cluster, folder):
    check = f"""cd {folder}; env >seen-$MUSTER_HOST
        [ ! -e sick-$MUSTER_HOST ] || {{ echo link is down; exit 4; }}"""
    ctl = make_cluster().add_hosts("a", "b", gpus=2, flags=["--health-check", check]).ctl
    assert ctl.run("echo $MUSTER_HOST", gpus=1, env={"OWN": "1"}).stdout == "a\n"
    seen = (folder / "seen-a").read_text()
    assert "MUSTER_GPU_IDS=0\n" in seen
    assert "OWN" not in seen

    (folder / "sick-a").touch()
    assert ctl.run("echo $MUSTER_HOST", gpus=1).stdout == "[a] link is down\nb\n"
    reason = "is drained because the health check exited with status 4: link is down"
    assert ctl.hosts()["a"]["reason"] == reason
    ctl("undrain", "a")
    assert "on a, the health check exited" in ctl.run("touch ran", 125, hosts=["a", "b"]).stderr
    assert not (ctl.work / "ran").exists()


def test_a_health_check_that_hangs_fails(make_cluster):
    cluster = make_cluster().add_hosts(
        "a", flags=["--health-check", "sleep 600", "--health-timeout", "1s"]
    )
    assert "the health check took over 1" in cluster.ctl.run("true", 125, hosts=["a"]).stderr
    assert cluster.ctl.hosts()["a"]["state"] == "DRAINED"


def test_labels_and_exclude_narrow_the_choice(make_cluster):
    cluster = make_cluster().add_hosts("n1", flags=["--label", "rack=x"])
    ctl = cluster.add_hosts("n2", "n3", flags=["--label", "rack=010", "--label", "ib=yes"]).ctl
    assert "ib=yes rack=010" in ctl("hosts").stdout
    assert ctl.run("echo $MUSTER_HOST", labels={"rack": "010", "ib": "yes"}).stdout == "n2\n"
    assert ctl.run("echo $MUSTER_HOST", exclude="n[1-2]").stdout == "n3\n"
    for keys, why in [
        ({"labels": {"rack": "y"}}, "n1 lacks the label rack=y"),
        ({"hosts": 3, "exclude": ["n2"]}, "2 of 3 suit it: n2 is excluded"),
        ({"hosts": ["n1"], "labels": {"ib": "yes"}}, "n1 lacks the label ib=yes"),
        ({"exclude": ["m1"]}, "exclude: the cluster has no host 'm1'"),
        ({"labels": ["ib"]}, "labels: expected a map"),
    ]:
        assert why in ctl.run("true", 125, **keys).stderr


def notices(ctl, count):
    """Waits for them, and returns their input in order."""
    wait_for(lambda: len(list(ctl.work.glob("notice-*"))) >= count)
    ctl("wait", ctl.status()["notify_job_id"])
    return [json.loads(path.read_text()) for path in sorted(ctl.work.glob("notice-*"))]


NOTIFY = "cat >draft$$ && mv --backup=numbered draft$$ notice-$MUSTER_JOB_ID-$MUSTER_ATTEMPT-$HOOK"


def test_notify_runs_once_for_each_failed_attempt_and_once_at_the_end(cluster, ctl):
    ctl.env["HOOK"] = "secret"
    ctl.run(FAIL_ONCE, hosts=2, restarts=1, notify=NOTIFY, env={"HOOK": None})
    cluster.controller.restart()
    told = [(s["id"], s["state"], s["attempt"], s["cause"]["kind"]) for s in notices(ctl, 2)]
    assert told == [("1", "QUEUED", 1, "EXITED"), ("1", "SUCCEEDED", 2, "NONE")]
    assert (ctl.work / "notice-1-2-secret").exists()
    assert len(ctl("jobs").stdout.splitlines()) == 2


def test_the_status_says_when_notify_failed(ctl):
    ctl.run("true", gpus=0, notify="ada@example.org")
    ctl("wait", wait_for(lambda: int(ctl.status()["notify_job_id"])), status=127)
    assert re.search(r"notify +failed as job 2: .* status 127\n", ctl("status").stdout)


def test_notify_gets_out_of_a_drained_host_or_from_another_when_all_are_lost(three_hosts, network):
    ctl = three_hosts.ctl
    notify = ["sh", "-c", f"echo $MUSTER_HOST; {NOTIFY}"]
    job = ctl.submit(f"{WAIT_FOR_GO}; exit 1", hosts=["c"], notify=notify)
    ctl("drain", "c")
    ctl.write("go", "")
    ctl("wait", job, status=1)
    assert [status["state"] for status in notices(ctl, 1)] == ["FAILED"]
    assert ctl("logs", ctl.status()["notify_job_id"]).stdout == "c\n"

    ctl.wait_for_state(ctl.submit("sleep 600", hosts=["b"], notify=notify), "RUNNING")
    network.cut("b")
    assert notices(ctl, 2)[1]["cause"]["kind"] == "HOST_LOST"


def test_the_first_failure_is_not_repeated_if_it_only_moved_to_another_rank(ctl):
    script = "[ $RANK = $((MUSTER_ATTEMPT - 1)) ] || sleep 600; echo 'no data' >&2; exit 3"
    assert "had failed first" not in ctl.run(script, 3, restarts=1).stderr
