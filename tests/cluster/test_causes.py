"""The verdict names the one rank that matters, and says how sure it is."""

import fcntl
import json
import re
import sys

import pytest

from harness.guest import Guest
from harness.nvml import report_xid
from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated

# Python that a test's own lines are added to.
PRELUDE = """import os, sys, time, atexit, pathlib
rank = int(os.environ["RANK"])
def wait_for(pattern, count=1):
    while len(list(pathlib.Path().glob(pattern))) < count:
        time.sleep(0.02)
def mark(name):
    pathlib.Path(f"{name}{rank}").touch()
def complain():
    atexit.register(mark, "gone")
    raise RuntimeError("[gloo/transport/tcp/pair.cc:544] Connection closed by peer")
"""
FIRST_LINE = PRELUDE.count("\n") + 1
WATCHDOG = (
    "[rank$RANK]:[E101 10:00:00.0 ProcessGroupNCCL.cpp:616] [Rank $RANK] Watchdog caught collective"
    " operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE) ran for 600008 milliseconds"
)


def run_python(ctl, lines, status=1, **keys):
    ctl.write("train.py", PRELUDE + lines)
    report = ctl.run(["python3", "train.py"], status, **{"hosts": ["a", "b"], **keys}).stderr
    return report[report.index("job 1 failed") :], ctl.status()["cause"]


def test_the_verdict_fits_one_screen(ctl):
    report, cause = run_python(
        ctl,
        """class OutOfMemoryError(Exception): __module__ = "torch"
def step():
    raise OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
if rank == 0: complain()
if rank == 3: wait_for("gone*"); time.sleep(0.2); step()
time.sleep(600)
""",
    )
    assert re.sub(r"after \S+s:", "after T:", report) == (
        "job 1 failed after T: rank 3 on b (GPU 1) ran out of GPU memory\n"
        f"  train.py:{FIRST_LINE + 4} in <module>\n"
        f"  train.py:{FIRST_LINE + 2} in step\n"
        "  torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
        "Shrink the batch, or look for other processes on that GPU.\n"
        "Starting it again unchanged is unlikely to help.\n"
        "3 other ranks were stopped; 1 of them had lost its connection to rank 3.\n"
        "Full output: ctl logs 1 --rank 3\n"
    )
    assert (cause["kind"], cause["gpu_id"], cause["suspect"]) == ("OUT_OF_MEMORY", "1", False)
    assert ctl("status").stdout.startswith(report)


def test_a_rank_that_closes_its_sockets_and_raises_later_is_named(ctl):
    lines = 'if rank: complain()\nwait_for("gone*", 3); time.sleep(0.5); raise ValueError("bad")'
    report, cause = run_python(ctl, lines)
    assert f"rank 0 on a (GPU 0) raised ValueError\n  train.py:{FIRST_LINE + 1}" in report
    assert "3 other ranks were stopped; all had lost their connection to rank 0." in report
    assert not cause["suspect"]


def test_one_that_has_raised_and_is_slow_to_exit_is_the_suspect(ctl):
    lines = """if rank == 2:
    atexit.register(lambda: (mark("raised"), time.sleep(600))); raise KeyError("slow")
wait_for("raised*"); complain() if rank else time.sleep(600)
"""
    report, _ = run_python(ctl, lines)
    assert "suspect: rank 2 on b (GPU 0) raised KeyError and did not exit" in report
    assert "KeyError: 'slow'" in report


def test_when_the_others_time_out_the_silent_rank_is_the_suspect(ctl):
    script = f'[ $RANK = 0 ] && sleep 600; echo "{WATCHDOG}" >&2; ulimit -c 0; kill -ABRT $$'
    report = ctl.run(script, 134, hosts=["a", "b"]).stderr
    assert "suspect: rank 0 on a (GPU 0) went silent" in report
    assert "it alone did not" in report
    cause = ctl.status()["cause"]
    assert (cause["kind"], cause["rank"], cause["victim_ranks"]) == ("HANG", 0, [1, 2, 3])


def test_a_timeout_is_a_hang_though_a_peer_that_it_cut_off_fails_sooner(ctl):
    lines = """if rank == 2: time.sleep(600)
if rank == 0: complain()
wait_for("gone*"); raise RuntimeError("Timed out waiting 6000ms for recv operation to complete")
"""
    report, cause = run_python(ctl, lines, hook=False)
    assert (cause["kind"], cause["rank"]) == ("HANG", 2)
    assert "Check the network" not in report


def test_when_all_only_complain_no_one_is_blamed_for_sure(ctl):
    report, cause = run_python(ctl, "complain()")
    assert "may be only a victim" in report
    assert (cause["kind"], cause["suspect"]) == ("NETWORK", True)


def test_an_error_of_every_rank_is_shown_once(ctl):
    lines = 'atexit.register(lambda: (mark("raised"), wait_for("raised*", 4)))\nprint(tpyo)'
    report, _ = run_python(ctl, lines)
    assert ": all 4 ranks raised NameError\n" in report
    assert report.count("name 'tpyo' is not defined") == 1
    assert "other rank" not in report


def test_a_rank_that_left_early_is_the_suspect_when_others_miss_it(ctl):
    lines = """if rank == 1: mark("left"); sys.exit()
wait_for("left*"); complain() if rank else time.sleep(600)
"""
    report, cause = run_python(ctl, lines)
    assert "suspect: rank 1 on a (GPU 1) exited with status 0 before the others" in report
    assert cause["kind"] == "EARLY_EXIT"


def test_a_native_crash_shows_where_python_was(ctl):
    lines = """def load():
    import ctypes; ctypes.string_at(0)
load() if rank == 2 else time.sleep(600)
"""
    report, cause = run_python(ctl, lines, 139, setup="ulimit -c 0")
    assert "rank 2 on b (GPU 0) crashed with SIGSEGV\n" in report
    assert f"  train.py:{FIRST_LINE + 1} in load\n  ctypes/__init__.py:" in report
    assert cause["kind"] == "CRASHED"


def test_an_error_that_was_survived_is_no_evidence(ctl):
    lines = """import traceback
try: raise RuntimeError("CUDA out of memory. Tried to allocate 1 GiB")
except RuntimeError: traceback.print_exc()
"""
    report, cause = run_python(ctl, lines + "os.kill(os.getpid(), 9)", 137, hosts=1, gpus=1)
    assert "was killed by SIGKILL, not by Muster" in report
    assert cause["kind"] == "KILLED"
    for ending, kind in [
        ("1 / 0", "EXCEPTION"),
        ("print('step\\n' * 30); sys.exit(1)", "EXITED"),
        ("print('[Epoch 3] step\\n[INFO] step\\n' * 15); sys.exit(1)", "EXITED"),
    ]:
        ctl.write("train.py", PRELUDE + lines + ending)
        ctl.run("python3 train.py 2>&1", 1, gpus=1)
        assert ctl.status()["cause"]["kind"] == kind


def test_pytorchs_error_file_is_read_but_never_through_a_link(ctl):
    record = '{"message": {"message": "E", "extraInfo": {"py_callstack": "%s", "timestamp": "1"}}}'
    trace = r"Traceback (most recent call last):\n  File \"t.py\", line 9, in main\nKeyError: 7\n"
    ctl.write("error.json", record % trace)
    report = ctl.run('cp error.json "$TORCHELASTIC_ERROR_FILE"; exit 1', 1, gpus=0).stderr
    assert "raised KeyError\n  t.py:9 in main\n  KeyError: 7\n" in report
    for plant in ('ln -s "$PWD/error.json"', "mkfifo"):
        assert (
            "KeyError"
            not in ctl.run(f'{plant} "$TORCHELASTIC_ERROR_FILE"; exit 1', 1, gpus=0).stderr
        )
    assert not list(ctl.folder.glob("muster-job*"))


def test_the_flight_recorders_dumps_are_kept_and_pointed_to(ctl):
    script = f"{WAIT_FOR_GO}; [ $RANK != 3 ] || {{ touch $TORCH_FR_DUMP_TEMP_FILE$RANK; exit 1; }}"
    job = ctl.submit(script, hosts=["a", "b"])
    folder = ctl.wait_for_state(job, "RUNNING")["hosts"][1]["dump_folder"]
    ctl.write("go", "")
    assert f"flight recorder left dumps in b:{folder}." in ctl("wait", status=1).stderr
    assert [str(path) for path in ctl.folder.glob("muster-job*/*")] == [
        f"{folder}/flight_recorder_rank_3"
    ]


def test_a_full_dev_shm_is_blamed_and_not_the_disk(make_cluster, network):
    network.add("a", before="mount -t tmpfs -o size=64m shm /dev/shm")
    ctl = make_cluster(network=network).add_hosts("a").ctl
    assert re.search(r"\? .*/dev/shm", ctl("check").stdout)
    # As PyTorch's data loader does it, and says it.
    ctl.write(
        "train.py",
        """import mmap, os, resource, signal
if (worker := os.fork()) == 0:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    batch = open("/dev/shm/torch_1", "w+b"); batch.truncate(80 << 20)
    mmap.mmap(batch.fileno(), 0).write(bytes(80 << 20))
    os._exit(0)
name = signal.strsignal(os.WTERMSIG(os.waitpid(worker, 0)[1]))
raise RuntimeError(f"DataLoader worker (pid {worker}) is killed by signal: {name}.")
""",
    )
    assert "ran out of shared memory" in ctl.run("python3 train.py", 1).stderr


@pytest.mark.parametrize("kernel_log", ["open", "closed"])
def test_out_of_memory_is_said_only_on_the_kernels_word(make_cluster, network, kernel_log):
    cluster = make_cluster(network=network, flags=["--host-timeout", "1m"])
    ctl = cluster.ctl
    # As in a container, which has a cgroup and no kernel log.
    contain = """rm /dev/kmsg; cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control
        mkdir box; echo 150M >box/memory.max; echo $$ >box/cgroup.procs"""
    ctl.write("hog.py", "hoard = []\nwhile True: hoard.append(b'x' * 10_000_000)")
    with Guest(cluster, "small", "250M", before=contain if kernel_log == "closed" else ""):
        hog = ctl.run(
            f"[ $RANK = 1 ] && exec {sys.executable} hog.py; sleep 600", 137, ranks_per_host=2
        )
        assert "rank 1 on small ran out of host memory" in hog.stderr
        cause = ctl.status()["cause"]
        assert (cause["kind"], cause["suspect"]) == ("OUT_OF_MEMORY", kernel_log == "closed")
        assert kernel_log == "closed" or "Out of memory: Killed process" in cause["last_output"]
        assert "killed by SIGKILL, not by Muster" in ctl.run("kill -9 $$", 137).stderr


def test_a_gpus_failure_is_found_behind_its_victims_and_drains_the_host(make_cluster, nvml, folder):
    cluster = (
        make_cluster().add_hosts("a", gpus=2).add_hosts("b", gpus=None, env=nvml("idle", "idle"))
    )
    ctl = cluster.ctl
    job = ctl.submit(
        f'{WAIT_FOR_GO}; [ $RANK != 0 ] && sleep 600; echo "{WATCHDOG}"; exit 1', hosts=["a", "b"]
    )
    ctl.wait_for_state(job, "RUNNING")
    cluster.controller.stop()
    report_xid(folder, 1, 79)
    wait_for(lambda: "Xid 79" in cluster.agents["b"].log)
    cluster.controller.start()
    assert "GPU 1 reported Xid 79" in ctl.wait_for_host("b", "DRAINED")["reason"]
    ctl.wait_for_state(job, "RUNNING")
    ctl.write("go", "")
    report = ctl("wait", status=1).stderr
    assert (
        "rank 3 on b (GPU 1) had its GPU fail\n  GPU 1 reported Xid 79: it fell off the bus"
        in report
    )
    assert ctl.status()["cause"]["kind"] == "HARDWARE"


def test_only_faults_of_the_hardware_drain_a_host(make_cluster, nvml, folder):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle"))
    ctl = cluster.ctl
    fault = "RuntimeError: CUDA error: an illegal memory access was encountered"
    ctl.wait_for_state(ctl.submit(f"{WAIT_FOR_GO}; echo '{fault}'; exit 1"), "RUNNING")
    for xid in (63, 45, 31):
        report_xid(folder, 0, xid)
    wait_for(lambda: "Xid 31" in cluster.agents["a"].log)
    ctl.write("go", "")
    assert "GPU 0 reported Xid 31" in ctl("wait", status=1).stderr
    assert (ctl.status()["cause"]["kind"], ctl.hosts()["a"]["state"]) == ("GPU_ERROR", "READY")

    broken = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'; exit 1"
    ctl.run(broken, 1)
    assert (ctl.status()["cause"]["kind"], ctl.hosts()["a"]["state"]) == ("HARDWARE", "READY")
    report_xid(folder, 0, 0, kind=2)
    assert "double-bit error" in ctl.wait_for_host("a", "DRAINED")["reason"]


def test_a_thousand_ranks_that_all_fail_at_length_still_get_a_verdict(cluster, ctl):
    trace = (
        "Traceback (most recent call last):\n" + '  File "t.py", line 1, in f\n' * 400 + "E: x\n"
    )
    ctl.write("trace", trace)
    ctl.write("error.json", json.dumps({"message": {"extraInfo": {"py_callstack": trace}}}))
    script = """cat trace; cp error.json $TORCHELASTIC_ERROR_FILE; echo >>ready
        exec flock --shared gate false"""
    with open(ctl.work / "gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        ready = ctl.write("ready", "")
        ctl.submit(script, hosts=["a"], ranks_per_host=1024)
        wait_for(lambda: ready.stat().st_size == 1024)
        cluster.agents["a"].stop()
    wait_for(lambda: not cluster.keepers())
    cluster.agents["a"].start()
    assert "all 1024 ranks raised E" in ctl("wait", status=1).stderr
