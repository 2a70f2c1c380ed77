"""Who goes first: priorities, turns, limits, backfill and preemption."""

import pytest

from harness.waiting import wait_for


def hold(name):
    """A command that says when it starts, and runs until the file of that name appears."""
    return f"echo {name} >>started; until [ -e {name} ]; do sleep 0.02; done"


def started(ctl):
    file = ctl.work / "started"
    return file.read_text().split() if file.exists() else []


def positions(ctl, *jobs):
    return [ctl.status(job)["queue_position"] for job in jobs]


@pytest.fixture
def one_gpu(make_cluster):
    return make_cluster().add_hosts("a", gpus=1)


def test_higher_priorities_go_first_and_a_waiting_jobs_can_be_changed(one_gpu):
    ctl = one_gpu.ctl
    first = ctl.submit(hold("first"))
    levels = {"low": "low", "plain": None, "high": "high", "five": 5, "raised": "low"}
    jobs = [ctl.submit(f"echo {name} >>started", priority=it) for name, it in levels.items()]
    assert positions(ctl, *jobs) == [4, 3, 1, 2, 5]
    assert "number 1 in the queue" in ctl("priority", jobs[4], "1000").stderr
    assert "number 5 in the queue" in ctl("status", jobs[0]).stdout
    ctl("priority", jobs[0], "-500")
    assert "has started" in ctl("priority", first, "high", status=1).stderr
    assert "not low, normal, high" in ctl("priority", jobs[0], "urgent", status=2).stderr
    one_gpu.controller.restart()
    ctl.write("first", "")
    ctl("wait", *jobs)
    assert started(ctl) == ["first", "raised", "high", "five", "plain", "low"]


@pytest.mark.store
def test_users_take_turns_by_their_recent_use_which_outlasts_the_controller(one_gpu, other_user):
    root, other = one_gpu.ctl, one_gpu.ctl_of(other_user)
    first = root.submit(hold("first"))
    root.wait_for_state(first, "RUNNING")
    sweep = [root.submit("sleep 600") for _ in range(3)]
    late = [other.submit("sleep 600") for _ in range(2)]
    assert positions(root, late[0]) == [1]
    root("drain", "a")
    root("cancel", "--now", first)
    one_gpu.controller.restart()
    # Its end may not have been stored, and it then counts as running until its host is back.
    root("wait", first, status=130)
    assert positions(root, late[0], sweep[0], late[1], *sweep[1:]) == [1, 2, 3, 4, 5]
    root("undrain", "a")
    root.wait_for_state(late[0], "RUNNING")


def test_limits_hold_for_all_but_admins(make_cluster):
    flags = ["--max-gpus-per-user", "2", "--max-priority", "normal"]
    cluster = make_cluster(flags=flags).add_hosts("a", gpus=8)
    admin, user = cluster.ctl, cluster.ctl_of("root")
    assert "may take 8 GPUs, and a user may hold 2" in user.run("true", status=125).stderr
    assert "only an admin" in user.run("true", status=125, gpus=1, priority="high").stderr
    one, two, small = (user.submit(hold(f"j{n}"), gpus=g) for n, g in enumerate([1, 2, 1]))
    user.wait_for_state(one, "RUNNING")
    # The small one would fit, but must not starve its own user's larger job.
    assert "limit of 2 GPUs a user" in user.status(small)["waiting_for"]
    assert "only an admin" in user("priority", small, "1", status=1).stderr
    admin.run("true", gpus=4, priority="high")
    user("cancel", "--now", one)
    user.wait_for_state(two, "RUNNING")
    assert user.status(small)["state"] == "QUEUED"


@pytest.mark.parametrize("keys", [{"priority": "normal"}, {}], ids=["new-keys", "as-ever"])
def test_only_a_job_that_ends_in_time_goes_before_a_large_one(ctl, keys):
    running = ctl.submit(hold("running"), timeout="1h", **keys)
    large = ctl.submit("true", hosts=2, timeout="1h", **keys)
    endless, long, short = (ctl.submit("true", timeout=it, **keys) for it in (None, "2h", "30m"))
    expected = ctl.status(large)["expected_start_time"]
    assert expected > ctl.status(running)["start_time"]
    assert "expected by" in ctl("status", large).stdout
    if keys:
        ctl("wait", short)
    else:
        assert ctl.status(short)["state"] == "QUEUED"
    assert [ctl.status(job)["state"] for job in (large, endless, long)] == ["QUEUED"] * 3
    assert ctl.status(large)["expected_start_time"] == expected
    ctl.write("running", "")
    ctl("wait", large, endless, long, short)
    assert ctl.status(large)["start_time"] < ctl.status(endless)["start_time"]


SAVES_WHEN_STOPPED = """
echo "attempt $MUSTER_ATTEMPT from ${MUSTER_CHECKPOINT##*/}"
[ -z "$MUSTER_CHECKPOINT" ] || exit 0
trap 'touch stopping; until [ -e saved ]; do sleep 0.02; done; echo x >step-7; exit 0' TERM
echo ready; while :; do sleep 0.02; done
"""


def test_a_preempted_job_gets_its_grace_queues_again_and_resumes(one_gpu):
    ctl = one_gpu.ctl
    keys = {"preemptible": True, "priority": "low", "resume": {"from": "step-*"}}
    run = ctl.start("run", ctl.job_file(SAVES_WHEN_STOPPED, **keys))
    wait_for(lambda: "ready" in run.stdout)
    urgent = ctl.submit(hold("urgent"))
    wait_for((ctl.work / "stopping").exists)
    assert "making way for it" in ctl.status(urgent)["waiting_for"]
    one_gpu.controller.restart()
    ctl.write("saved", "")
    ctl.wait_for_state(urgent, "RUNNING")
    status = ctl.status(1)
    assert (status["state"], status["queue_position"]) == ("QUEUED", 1)
    assert status["attempts"][0]["cause"]["kind"] == "PREEMPTED"
    ctl.write("urgent", "")
    assert run.wait() == 0
    assert "attempt 2 from step-7" in run.stdout
    assert "attempt 1 was preempted after" in run.stderr
    assert f"made way for job {urgent}" in run.stderr


def test_a_job_that_preempts_leaves_the_gpus_of_a_restart_alone(ctl):
    steady = ctl.submit("echo try $MUSTER_ATTEMPT; sleep 600", hosts=["a"], restarts=1)
    keys = {"priority": "low", "preemptible": True, "hosts": ["b"]}
    victim = ctl.submit(SAVES_WHEN_STOPPED, **keys)
    ctl.wait_for_output(victim, "ready", 2)
    ctl.wait_for_output(steady, "try 1", 2)
    urgent = ctl.submit("sleep 600", priority="high")
    wait_for((ctl.work / "stopping").exists)
    ctl("signal", "KILL", steady)
    ctl.wait_for_output(steady, "try 2", 2)
    ctl.write("saved", "")
    assert ctl.wait_for_state(urgent, "RUNNING")["hosts"][0]["name"] == "b"


def test_no_job_is_preempted_in_vain_and_the_lowest_goes_first(ctl):
    fixed = ctl.submit("sleep 600", gpus=1, hosts=["a"], priority="low")
    low, lower, lowest = (
        ctl.submit("sleep 600", gpus=1, hosts=[host], priority=level, preemptible=True)
        for host, level in [("a", -1), ("b", -2), ("b", -3)]
    )
    for job in (fixed, low, lower, lowest):
        ctl.wait_for_state(job, "RUNNING")
    too_large = ctl.submit("true", hosts=2, priority="high")
    peer = ctl.submit("true", gpus=1, priority=-3)
    assert [ctl.status(job)["state"] for job in (low, lower, lowest)] == ["RUNNING"] * 3
    ctl("cancel", too_large, peer)
    ctl.run("true", gpus=1)
    ctl.wait_for_state(lowest, "RUNNING")
    assert [ctl.status(job)["attempt"] for job in (fixed, low, lower, lowest)] == [1, 1, 1, 2]


def test_a_preempted_job_moves_to_a_host_that_is_free_and_keeps_its_restarts(ctl):
    script = "echo on $MUSTER_HOST; case $MUSTER_ATTEMPT in 1) sleep 600;; 2) exit 1;; esac"
    job = ctl.submit(script, preemptible=True, restarts=1, ranks_per_host=1)
    ctl.wait_for_output(job, "on a")
    ctl.submit("sleep 600", hosts=["a"], priority="high")
    ctl("wait", job)
    assert [it["hosts"][0]["name"] for it in ctl.status(job)["attempts"]] == ["a", "b", "b"]
