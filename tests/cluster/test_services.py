"""Helpers that are placed with a job, are ready before its ranks, and last as long as they do."""

import json
import os
import signal

import pytest

from harness.ctl import ROOT
from harness.waiting import wait_for

SERVER = "python3 -m http.server $MUSTER_SERVICE_PORT"
ANSWERS = "curl -sf localhost:$MUSTER_SERVICE_PORT/"
FETCH = "curl -sSf $MUSTER_SERVICE_WEB_ADDR:$MUSTER_SERVICE_WEB_PORT/page"
IDLE = "exec sleep 1000"


def until(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


def web(**keys):
    return {"web": {"command": SERVER, "ready": ANSWERS, **keys}}


def places(status):
    return [(one["name"], one["host"], one["gpu_ids"]) for one in status["services"]]


def test_ranks_on_other_hosts_reach_a_service_that_was_slow_to_start(make_cluster, network):
    cluster = make_cluster(network=network).add_hosts("a", "b", "c")
    ctl = cluster.ctl
    ctl.write("page", "served\n")
    services = web(hosts=1, command=f"touch begun; {until('go')}; exec {SERVER}")
    job = ctl.submit(f"echo $WORLD_SIZE $MUSTER_HOSTS; {FETCH}", hosts=2, services=services)
    wait_for(lambda: "the service web on" in ctl.status(job)["waiting_for"])
    status = ctl.status(job)
    assert [rank["state"] for rank in status["ranks"]] == ["PENDING"] * 2
    ctl.write("go", "")
    ctl("wait", job)
    own = ",".join(host["name"] for host in status["hosts"][:2])
    assert ctl("logs", "--rank", 1).stdout == f"2 {own}\nserved\n"
    assert "GET /page" not in ctl("logs").stdout
    assert ctl("logs", "--service", "web").stdout.count("GET /page") == 2
    assert [service["state"] for service in ctl.status(job)["services"]] == ["STOPPED"]
    assert cluster.job_processes() == []


def test_a_service_outlasts_the_ranks_of_its_own_host(ctl):
    ctl.write("page", "served\n")
    command = f"if [ $RANK = 1 ]; then {until('go')}; sleep 0.5; {FETCH}; fi"
    job = ctl.submit(command, hosts=2, gpus=1, services=web(beside="first"))
    wait_for(lambda: [rank["state"] for rank in ctl.status(job)["ranks"]] == ["EXITED", "RUNNING"])
    ctl.write("go", "")
    ctl("wait", job)
    assert ctl("logs", "--rank", 1).stdout == "served\n"


@pytest.mark.parametrize("command", ["python3 rank.py", "python3 rank.py; echo after"])
@pytest.mark.parametrize("place", [{"hosts": 1}, {"beside": "first"}], ids=["apart", "beside"])
def test_ranks_that_are_being_stopped_can_still_use_a_service(ctl, command, place):
    ctl.write("page", "served\n")
    ctl.write(
        "rank.py",
        "import os, signal, sys, time\n"
        f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(os.system('sleep 0.3; {FETCH}')))\n"
        "print('up'); time.sleep(1000)",
    )
    job = ctl.submit(command, hosts=1, gpus=1, services=web(gpus=None, **place))
    ctl.wait_for_output(job, "up\n")
    ctl("cancel", job)
    ctl("wait", job, status=130)
    assert ctl("logs", "--rank", 0).stdout == "up\nserved\n"
    assert ctl.status(job)["notes"] == []


@pytest.mark.parametrize("launcher", ["script", "head"])
def test_a_script_neither_waits_for_a_service_nor_counts_its_host(make_cluster, launcher):
    ctl = make_cluster().add_hosts("a", "b", "c").ctl
    services = {
        "own": {"hosts": 1, "command": IDLE},
        "board": {"beside": "all", "command": f"(sleep 1000 &); {SERVER}", "ready": ANSWERS},
    }
    ranks = "srun " if launcher == "head" else ""
    command = f"{ranks}sh -c 'echo $SLURM_PROCID of $SLURM_NNODES'"
    output = ctl.run(command, launcher=launcher, hosts=2, services=services).stdout
    assert sorted(line.split("] ")[1] for line in output.splitlines()) == ["0 of 2", "1 of 2"]


def test_each_process_gets_its_own_gpus_and_ports(make_cluster):
    ctl = make_cluster().add_hosts("a", "b", "c", "d", gpus=4).ctl
    show = "echo $MUSTER_SERVICE_RANK $MUSTER_SERVICE_PORT gpus=$CUDA_VISIBLE_DEVICES"
    show += "${MASTER_PORT-}${RANK-}; touch up-$MUSTER_HOST-$MUSTER_SERVICE_PORT; " + IDLE
    keys = {"command": show, "ready": "test -e up-$MUSTER_HOST-$MUSTER_SERVICE_PORT"}
    services = {
        "reward-model": {"beside": "first", "gpus": 1, **keys},
        "each": {"beside": "all", **keys},
        "vllm": {"hosts": ["c", "d"], "gpus": 2, **keys},
    }
    command = "echo $CUDA_VISIBLE_DEVICES $MUSTER_SERVICE_REWARD_MODEL_PORT"
    command += " $MUSTER_SERVICE_EACH_PORT $MUSTER_SERVICE_VLLM_ENDPOINTS; " + until("go")
    job = ctl.submit(command, hosts=["a", "b"], services=services)
    status = ctl.wait_for_state(job, "RUNNING")
    assert places(status) == [
        ("reward-model", "a", ["3"]),
        ("each", "a", []),
        ("each", "b", []),
        ("vllm", "c", ["0", "1"]),
        ("vllm", "d", ["0", "1"]),
    ]
    free = {name: sum(gpu["free"] for gpu in host["gpus"]) for name, host in ctl.hosts().items()}
    assert (free, status["rank_count"]) == ({"a": 0, "b": 0, "c": 2, "d": 2}, 7)
    ctl.write("go", "")
    ctl("wait", job)
    reward, each_a, each_b, c, d = [service["port"] for service in status["services"]]
    # These share a host. Each host chooses its own ports, so the others may be the same by chance.
    assert len({reward, each_a, status["master_port"]}) == 3
    vllm = f"127.0.0.1:{c},127.0.0.1:{d}"
    assert ctl("logs", "--rank", 0).stdout == f"0,1,2 {reward} {each_a} {vllm}\n"
    assert ctl("logs", "--rank", 6).stdout == f"0,1,2,3 {reward} {each_b} {vllm}\n"
    assert ctl("logs", "--service", "reward-model").stdout == f"0 {reward} gpus=3\n"
    assert sorted(ctl("logs", "--service", "vllm,each", "--host", "b,d").stdout.splitlines()) == [
        f"[each on b] 1 {each_b} gpus=",
        f"[vllm on d] 1 {d} gpus=0,1",
    ]
    ctl("logs", "--log-dir", "logs")
    assert len(list(ctl.work.glob("logs/*_service-vllm_?.log"))) == 2
    missing = ctl("logs", "--service", "vlm", status=2).stderr
    assert "has no service 'vlm'; it has each, reward-model, vllm" in missing


def test_a_job_waits_until_its_service_fits_too_and_gives_it_the_emptier_host(ctl):
    first = ctl.submit(until("free-a"), hosts=["a"], gpus=1)
    second = ctl.submit(until("free-b"), hosts=["b"], gpus=1)
    services = {"vllm": {"hosts": 1, "command": IDLE}}
    job = ctl.submit("true", hosts=1, gpus=1, services=services)
    assert "1 GPU on" in ctl.status(job)["waiting_for"]
    ctl.write("free-b", "")
    ctl("wait", second, job)
    assert places(ctl.status(job)) == [("vllm", "b", ["0", "1"])]
    assert ctl.status(first)["state"] == "RUNNING"


def test_a_services_death_is_the_verdict_though_a_rank_fails_first(ctl):
    ctl.write(
        "server.py",
        "import os, socket, time\n"
        "server = socket.create_server(('', int(os.environ['MUSTER_SERVICE_PORT'])))\n"
        "open('up', 'w'); server.accept()[0].close(); server.close(); time.sleep(0.4)\n"
        "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')",
    )
    services = web(hosts=1, command="python3 server.py", ready="test -e up")
    failed = ctl.run(f"{FETCH}; {FETCH}", status=1, hosts=1, gpus=1, services=services)
    cause = ctl.status()["cause"]
    assert (cause["kind"], cause["service"], cause["suspect"]) == ("OUT_OF_MEMORY", "web", False)
    assert f"the service web on {cause['host']} ran out of GPU memory" in failed.stderr
    assert "Full output: ctl logs 1 --service web" in failed.stderr


def test_a_rank_that_cannot_reach_a_live_service_is_only_a_suspect(ctl):
    ctl.run(FETCH, status=7, gpus=1, services=web(hosts=1, command=IDLE, ready="true"))
    cause = ctl.status()["cause"]
    assert (cause["rank"], cause["kind"], cause["suspect"]) == (0, "EXITED", True)
    assert "ctl logs --service web" in cause["doubt"]


def test_a_service_that_dies_of_a_ranks_failure_is_not_blamed(ctl):
    # The service ends once the job is being stopped, and rank 1 keeps the attempt going until then.
    on_stop = "touch stopping; tail --pid $(cat pid) -s 0.02 -f /dev/null; exit"
    stays = f"trap '{on_stop}' TERM; touch up; while :; do sleep 0.02; done"
    command = f"if [ $RANK = 0 ]; then {until('up')}; exit 7; fi; {stays}"
    service = f"echo $$ >pid; {until('stopping')}; exit 3"
    services = web(beside="first", command=service, ready="test -s pid")
    ctl.run(command, status=7, hosts=2, gpus=1, services=services, failure_grace="1m")
    status = ctl.status()
    assert (status["cause"]["rank"], status["cause"]["service"]) == (0, "")
    assert (status["services"][0]["state"], status["services"][0]["exit_code"]) == ("EXITED", 3)


def test_a_service_that_goes_into_the_background_fails_the_job_before_any_rank(cluster, ctl):
    services = web(beside="first", command="sleep 1000 & echo started", ready="false")
    failed = ctl.run("touch ran", status=1, hosts=2, services=services)
    assert "exited with status 0 while the job needed it\n  started\n" in failed.stderr
    assert not (ctl.work / "ran").exists()
    assert cluster.job_processes() == []


def test_one_that_is_never_ready_times_out_with_its_last_lines(ctl):
    services = web(hosts=["b"], command=f"echo loading; {IDLE}", ready="echo not yet; exit 7")
    failed = ctl.run("touch ran", 124, hosts=["a"], services=services, prepare_timeout="5s").stderr
    assert (
        "the service web on b was not ready within the prepare_timeout of 5s\n  loading" in failed
    )
    assert "Its 'ready' command last exited with status 7: not yet." in failed
    assert not (ctl.work / "ran").exists()


def test_a_ready_command_that_cannot_be_run_fails_at_once(ctl):
    failed = ctl.run("true", 125, services=web(beside="first", ready="kurl localhost")).stderr
    assert "cannot run 'ready' for the service web: " in failed
    assert "kurl: command not found" in failed


def test_a_services_output_does_not_hide_a_hang(ctl):
    services = {"web": {"beside": "first", "command": "while echo idle; do sleep 0.05; done"}}
    ctl.run(IDLE, status=124, hosts=1, gpus=1, services=services, hang_timeout="1s")
    assert ctl.status()["cause"]["kind"] == "HANG"


@pytest.mark.isolated
def test_services_outlast_the_daemons_and_start_again_with_the_job(cluster, ctl):
    ctl.write("page", "served\n")
    command = f"{until('go')}; {FETCH}"
    job = ctl.submit(command, hosts=1, gpus=1, services=web(hosts=1), restarts=1)
    before = ctl.wait_for_state(job, "RUNNING")["services"]
    for daemon in [cluster.controller, *cluster.agents.values()]:
        daemon.restart()
    assert ctl.status(job)["services"] == before
    os.kill(before[0]["pid"], signal.SIGKILL)
    wait_for(lambda: ctl.status(job)["attempt"] == 2)
    ctl.write("go", "")
    ctl("wait", job)
    cause = ctl.status(job)["attempts"][0]["cause"]
    assert cause["message"].startswith(f"the service web on {before[0]['host']} was killed")
    assert ctl("logs", "--rank", 0).stdout == "served\n"


@pytest.mark.isolated
def test_a_services_lost_host_gives_its_place_to_another(make_cluster, network):
    cluster = make_cluster(network=network, flags=["--host-timeout=2s"])
    ctl = cluster.add_hosts("a", "b", "c", gpus=2).ctl
    services = {"vllm": {"hosts": 1, "command": IDLE}}
    job = ctl.submit(until("go"), hosts=1, gpus=1, services=services, restarts=1)
    own, lost = (host["name"] for host in ctl.wait_for_state(job, "RUNNING")["hosts"])
    network.cut(lost)
    wait_for(lambda: ctl.status(job)["attempt"] == 2)
    ctl.write("go", "")
    ctl("wait", job)
    (other,) = {"a", "b", "c"} - {own, lost}
    assert places(ctl.status(job)) == [("vllm", other, ["0", "1"])]
    assert ctl.status(job)["hosts"][0]["name"] == own


def test_show_and_a_rehearsal_keep_the_services(ctl, lone_ctl):
    services = web(hosts=1, gpus=1) | {"board": {"beside": "all", "command": ["sleep", "1000"]}}
    ctl.write("page", "served\n")
    ctl.run(FETCH, hosts=1, gpus=1, services=services)
    lone_ctl.write("shown.yaml", ctl("show").stdout)
    assert lone_ctl("run", "--local", "shown.yaml").stdout == "served\n"


def test_the_trl_example_is_laid_out_as_it_says(make_cluster):
    ctl = make_cluster().add_hosts("a", "b", "c", gpus=8).ctl
    shown = ctl("submit", "--dry-run", ROOT / "examples/trl-vllm/job.yaml").stdout
    assert "16 ranks on 2 hosts" in shown
    assert shown.count("vllm, on GPUs 0,1: trl vllm-serve") == 1
    assert shown.count("MUSTER_SERVICE_VLLM_PORT=(a free one)") == 3


@pytest.mark.parametrize(
    ("service", "keys", "error"),
    [
        ({}, {}, "web: say where it runs"),
        ({"hosts": 1, "beside": "first"}, {}, "web: say where it runs"),
        ({"beside": "last"}, {}, "web: beside: 'last' is neither first nor all"),
        ({"hosts": 1, "image": "x"}, {}, "web: unknown key 'image'"),
        ({"hosts": 1}, {"hosts": ["a"]}, "the job names its hosts, so name this service's too"),
        ({"hosts": ["b"]}, {}, "the job gives a count of hosts"),
        ({"hosts": ["a"]}, {"hosts": ["a"]}, "'a' is named twice"),
        ({"hosts": ["z"]}, {"hosts": ["a"]}, "the cluster has no host 'z'"),
        ({"hosts": 1}, {"hosts": 2}, "it needs 3 hosts with its services', and the cluster has 2"),
        ({"hosts": 1, "gpus": 3}, {}, "has 2 GPUs, and the job asks for 3"),
        ({"beside": "first", "gpus": 2}, {}, "asks for 3, with its services' 2"),
        ({"beside": "all", "gpus": "all"}, {}, "beside the job, give a count"),
        ({"beside": "all", "gpus": 1}, {"gpu_ids": [0]}, "cannot go with the job's gpu_ids"),
        ({"hosts": 1}, {"spares": 1, "restarts": 1}, "cannot go with spares"),
    ],
)
def test_what_cannot_work_is_refused_at_once(ctl, service, keys, error):
    file = ctl.job_file("true", services={"web": {"command": IDLE, **service}}, **keys)
    refused = ctl("submit", file, status=None)
    assert refused.returncode != 0
    assert error in refused.stderr
    assert json.loads(ctl("jobs", "--all", "--json").stdout)["jobs"] == []


def test_a_job_preempts_for_its_service_too_and_the_victims_service_comes_back(ctl):
    services = {"vllm": {"hosts": 1, "command": IDLE}}
    low = ctl.submit(until("go"), hosts=1, gpus=1, services=services, preemptible=True)
    before = places(ctl.wait_for_state(low, "RUNNING"))
    ctl.run("true", hosts=1, gpus=0, services=services, priority="high")
    ctl.write("go", "")
    ctl("wait", low)
    status = ctl.status(low)
    assert [attempt["cause"]["kind"] for attempt in status["attempts"]] == ["PREEMPTED", "NONE"]
    assert [gpus for _, _, gpus in places(status)] == [gpus for _, _, gpus in before]


def test_run_writes_a_services_output_to_its_folder_and_not_to_the_screen(ctl):
    services = {"helper": {"command": f"echo serving; touch up; {IDLE}", "ready": "test -e up"}}
    services["helper"]["beside"] = "first"
    done = ctl("run", ctl.job_file("true", services=services), "--log-dir", "logs")
    assert "serving" not in done.stdout
    assert [log.read_text() for log in ctl.work.glob("logs/*_service-*")] == ["serving\n"]
