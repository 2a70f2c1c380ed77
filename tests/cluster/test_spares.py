"""The keys `spares` and `min_hosts`."""

import pytest

from harness.standbys import RestartedJob, processes_in
from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated

SIZE = "echo world $WORLD_SIZE $MUSTER_HOSTS; sleep 600"


def hosts_of(status):
    return [host["name"] for host in status["hosts"]]


def wait_for_spares(ctl, job, *spares):
    def shown():
        return [(it["host"], it["prepared"], it["standbys"]) for it in ctl.status(job)["spares"]]

    wait_for(lambda: shown() == list(spares), f"the spares {spares}")


def test_a_spare_is_held_prepared_and_warm_and_stands_in(cluster, ctl):
    cluster.add_hosts("c", gpus=2)
    body = "import heavy; seen = [os.environ[name] for name in ('MUSTER_HOST', 'RANK')]"
    setup = "echo $MUSTER_JOB_ID >prepared-$MUSTER_HOST"
    job = RestartedJob(ctl, body, hosts=2, ranks_per_host=2, spares=1, setup=setup)
    later = ctl.submit("true")
    wait_for_spares(ctl, job.id, ("c", True, 2))
    assert (ctl.work / "prepared-c").read_text() == f"{job.id}\n"
    assert "spare      c is prepared and warm" in ctl("status", job.id).stdout
    assert f"in use by job {job.id})" in ctl.status(later)["waiting_for"]
    assert ctl.hosts()["c"]["job_ids"] == [job.id]

    cluster.controller.restart()
    ctl.wait_for_host("b", "READY")
    ctl("drain", "b")
    job.warm_restart()
    assert hosts_of(job.status()) == ["a", "c"]
    seen = sorted((result["seen"], result["warm"]) for result in job.results())
    assert seen == [([host, str(rank)], True) for rank, host in enumerate("aacc")]
    wait_for_spares(ctl, job.id, ("", False, 0))
    ctl("undrain", "b")
    wait_for_spares(ctl, job.id, ("b", True, 2))
    job.finish()
    ctl("wait", later)
    wait_for(lambda: not processes_in(ctl.work))
    assert [line.split()[0] for line in ctl("jobs").stdout.splitlines()[1:]] == [job.id, later]


def test_a_host_that_cannot_be_prepared_is_no_spare(cluster, ctl):
    cluster.add_hosts("c", gpus=2)
    job = ctl.submit("sleep 600", restarts=1, spares=1, precheck="[ $MUSTER_HOST != b ]")
    wait_for_spares(ctl, job, ("c", True, 0))
    assert ctl.status(job)["warnings"][0].startswith("b cannot be a spare")
    ctl("cancel", job)
    wait_for(lambda: not any(host["job_ids"] for host in ctl.hosts().values()))


def test_a_spare_that_fails_its_health_check_holds_nothing_afterwards(make_cluster):
    check = ["--health-check", "[ $MUSTER_HOST != b ]"]
    ctl = make_cluster().add_hosts(*"abcd", gpus=1, flags=check).ctl
    job = ctl.submit("sleep 600", restarts=1, spares=1)
    wait_for_spares(ctl, job, ("c", True, 0))
    ctl("cancel", job)
    wait_for(lambda: not any(host["job_ids"] for host in ctl.hosts().values()))


def test_a_spare_that_is_yet_to_be_placed_counts_against_its_users_limit(make_cluster):
    cluster = make_cluster(flags=["--max-gpus-per-user", "2"]).add_hosts(*"abc", gpus=1)
    user = cluster.ctl_of("root")
    cluster.ctl("drain", *"abc")
    first, second = user.submit("sleep 600", restarts=1, spares=1), user.submit("true")
    cluster.ctl("undrain", *"abc")
    wait_for_spares(user, first, ("b", True, 0))
    assert "limit of 2 GPUs a user" in user.status(second)["waiting_for"]


@pytest.mark.parametrize("hosts", [3, ["a", "b", "c"]], ids=["chosen", "named"])
def test_a_job_goes_on_smaller_and_grows_again(cluster, ctl, hosts):
    cluster.add_hosts("c", gpus=2)
    job = ctl.submit(SIZE, hosts=hosts, min_hosts=2, restarts=9)
    ctl.wait_for_output(job, "world 6 a,b,c", 6)
    ctl("drain", "a")
    ctl("signal", "KILL", job)
    ctl.wait_for_output(job, "world 4 b,c", 4)
    status = ctl.status(job)
    assert (status["host_count"], status["rank_count"]) == (2, 4)
    assert "Attempt 2 has only 2 of the job's 3 hosts, as min_hosts allows." in status["notes"]
    ctl("undrain", "a")
    ctl("signal", "KILL", job)
    wait_for(lambda: (status := ctl.status(job))["attempt"] == 3 and status["rank_count"] == 6)


def test_it_waits_rather_than_go_below_its_least(cluster, ctl):
    cluster.add_hosts("c", gpus=2)
    job = ctl.submit(SIZE, hosts=3, min_hosts=2, restarts=9)
    ctl.wait_for_output(job, "world 6", 6)
    for host in "ab":
        ctl("drain", host)
    ctl("signal", "KILL", job)
    assert "a host in place of a" in ctl.wait_for_state(job, "QUEUED")["waiting_for"]
    ctl("undrain", "b")
    ctl.wait_for_output(job, "world 4 b,c", 4)


def test_a_spare_leaves_a_host_that_is_drained(cluster, ctl):
    cluster.add_hosts("c", gpus=2)
    job = ctl.submit("sleep 600", restarts=1, spares=1)
    wait_for_spares(ctl, job, ("b", True, 0))
    ctl("drain", "b")
    wait_for_spares(ctl, job, ("c", True, 0))


def test_a_spare_stands_in_though_other_hosts_are_more(make_cluster):
    cluster = make_cluster().add_hosts("a", "b", gpus=1)
    ctl = cluster.ctl
    job = ctl.submit("echo on $MUSTER_HOST; sleep 600", restarts=1, spares=1)
    wait_for_spares(ctl, job, ("b", True, 0))
    cluster.add_hosts(*"cde", gpus=2)
    ctl("drain", "a")
    ctl("signal", "KILL", job)
    ctl.wait_for_output(job, "on b")


def test_a_job_goes_on_without_a_named_host_that_was_removed(cluster, ctl):
    cluster.add_hosts("c", gpus=2)
    job = ctl.submit(SIZE, hosts=["a", "b", "c"], min_hosts=2, restarts=9)
    ctl.wait_for_output(job, "world 6", 6)
    ctl("drain", "c")
    ctl("signal", "KILL", job)
    ctl.wait_for_output(job, "world 4 a,b", 4)
    cluster.agents["c"].stop()
    wait_for(lambda: ctl("remove", "c", status=None).returncode == 0)
    ctl("signal", "KILL", job)
    wait_for(lambda: (status := ctl.status(job))["attempt"] == 3 and status["rank_count"] == 4)


def test_a_job_that_can_shrink_no_further_tries_a_blamed_host_again(make_cluster):
    ctl = make_cluster().add_hosts(*"abc", gpus=1).ctl
    script = f"""case $MUSTER_ATTEMPT-$MUSTER_HOST in
        1-*) {WAIT_FOR_GO}; exit 1;;
        2-b) echo 'RuntimeError: CUDA error: unknown error' >&2; exit 1;;
        2-*) sleep 600;;
        esac"""
    job = ctl.submit(script, hosts=3, min_hosts=2, restarts=2)
    ctl.wait_for_state(job, "RUNNING")
    ctl("drain", "a")
    ctl.write("go", "")
    ctl("wait", job)
    assert [host["name"] for host in ctl.status(job)["hosts"]] == ["b", "c"]


def test_a_new_first_host_is_one_whose_port_is_free(make_cluster, network):
    cluster = make_cluster(network=network).add_hosts("a", "b", gpus=2)
    ctl = cluster.ctl
    keys = {"gpus": 1, "master_port": 29500}
    job = ctl.submit("echo on $MUSTER_HOST; sleep 600", hosts=2, restarts=1, **keys)
    ctl.wait_for_output(job, "on a")
    cluster.add_hosts("c", "d", gpus=2)
    ctl.wait_for_state(ctl.submit("sleep 600", hosts=["c"], **keys), "RUNNING")
    ctl("drain", "a")
    ctl("signal", "KILL", job)
    ctl.wait_for_output(job, "on d")


def test_a_preempted_jobs_spare_makes_way_too_and_no_other_job_does(make_cluster):
    ctl = make_cluster().add_hosts(*"abcd", gpus=1).ctl
    low = {"priority": "low", "preemptible": True}
    older = ctl.submit("sleep 600", hosts=2, **low)
    newer = ctl.submit("sleep 600", restarts=1, spares=1, **low)
    wait_for_spares(ctl, newer, ("d", True, 0))
    ctl.run("true", hosts=2, priority="high")
    assert [len(ctl.status(older)["attempts"]), ctl.status(older)["state"]] == [1, "RUNNING"]
