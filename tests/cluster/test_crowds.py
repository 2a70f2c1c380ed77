"""Too many clients, or a reply that is too long, shuts no one out."""

import contextlib
import json
import re
import resource
import socket

import pytest

from harness import api, sanitizers
from harness.counting import COUNT, assert_counted
from harness.history import copy_job
from harness.processes import memory_mib
from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated


def limit_descriptors(daemon, count):
    _, most = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (count, most))


def test_agents_and_admins_get_in_past_more_followers_than_descriptors(cluster, ctl):
    limit_descriptors(cluster.controller, 100)
    job = ctl.submit(f"echo first; {WAIT_FOR_GO}; echo last", gpus=0)
    followers = []
    for _ in range(70):
        followers.append(ctl.start("logs", "-f", job))
        wait_for(lambda: followers[-1].stdout)
    assert "raise 'ulimit -n'" in cluster.controller.log
    cluster.agents["b"].restart()
    cluster.add_hosts("c")
    assert ctl.run("echo works", hosts=["c"]).stdout == "works\n"
    assert "host a disconnected" not in cluster.controller.log
    ctl.write("go", "")
    assert {(follower.wait(), follower.stdout) for follower in followers} == {(0, "first\nlast\n")}


@pytest.mark.parametrize("port", ["rpc", "web"])
def test_strangers_that_hold_connections_open_shut_no_one_out(cluster, ctl, port):
    limit_descriptors(cluster.controller, 100)
    web = re.search(r"are at http://(\S+)", cluster.controller.log)[1]
    host, number = (cluster.address if port == "rpc" else web).split(":")
    with contextlib.ExitStack() as strangers:
        for i in range(100):
            stranger = strangers.enter_context(socket.create_connection((host, number)))
            # Half say nothing, and half the first byte of a handshake.
            stranger.sendall(b"\x16" * (i % 2))
        cluster.agents["a"].restart()
        assert ctl.run("echo works", hosts=["a"], gpus=0).stdout == "works\n"


@pytest.mark.parametrize("victim", ["controller", "a"])
def test_a_daemon_that_runs_out_of_descriptors_loses_no_output(make_cluster, victim):
    # The host then drops each part of its output soon after the controller has it.
    cluster = make_cluster().add_hosts("a", flags=["--spool-limit", "8MiB"])
    ctl, daemon = cluster.ctl, cluster.agents.get(victim, cluster.controller)
    job = ctl.submit(f"head -c 2M /dev/zero; echo; {COUNT}", ranks_per_host=2)
    ctl.wait_for_output(job, "] 5\n", 2)
    limit_descriptors(daemon, 0)
    wait_for(lambda: "Too many open files" in daemon.log)
    ctl.write("go", "")
    wait_for(lambda: not cluster.keepers())
    limit_descriptors(daemon, 1000)
    ctl("wait", job)
    output = ctl("logs", job).stdout
    assert output.count("\0") == 4 << 20
    assert_counted(re.sub(r"\[rank .\] \0*\n", "", output), 2)


def test_a_long_history_is_listed_whole_in_little_memory(cluster, ctl):
    ctl.run("exit 1", 1, hosts=2)
    copy_job(cluster, 1, 29_999)
    ctl("drain", "a", "b")
    queued = ctl.submit("true")
    ctl("cancel", ctl.submit("true"))
    every = list(range(1, 30_003))
    heading, *rows = ctl("jobs", "--all").stdout.splitlines()
    assert [int(row.split()[0]) for row in rows] == every
    assert heading.startswith("ID ")
    latest = [job["id"] for job in json.loads(ctl("jobs", "--json").stdout)["jobs"]]
    assert latest == [*map(str, range(29_982, 30_001)), queued, "30002"]

    request = api.modules()[0].ListJobsRequest
    with api.connect(cluster) as control:
        # As a client that knows nothing of pages asks, several at once.
        wholes = [control.ListJobs.future(request(ended_limit=2**32 - 1)) for _ in range(3)]
        for whole in wholes:
            assert [job.id for job in whole.result().jobs] == every
        pages = [control.ListJobs(request(ended_limit=2500, page_size=10**6))]
        while token := pages[-1].next_page_token:
            pages.append(control.ListJobs(request(page_size=10**6, page_token=token)))
    assert [len(page.jobs) for page in pages] == [1000, 1000, 501]
    assert [job.id for page in pages for job in page.jobs] == every[-2501:]
    assert sanitizers.ENABLED or memory_mib(cluster.controller.process.pid) < 90


def test_json_of_several_pages_is_one_list(cluster, ctl):
    assert json.loads(ctl("jobs", "--json").stdout) == {"jobs": []}
    ctl.run("true", name='a "b"')
    copy_job(cluster, 1, 1999)
    jobs = json.loads(ctl("jobs", "--all", "--json").stdout)["jobs"]
    assert [(job["id"], job["name"]) for job in jobs] == [(str(i), 'a "b"') for i in range(1, 2001)]
