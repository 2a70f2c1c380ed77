"""What a long queue, a long history and large logs cost."""

import contextlib
import statistics
import subprocess

from measuring import PROGRAMS, WORKER, print_table, spread, timed

from harness.cluster import Cluster
from harness.waiting import wait_for

RUNS = 15


def compare(heading, small, large):
    rows = [
        [
            title,
            *(spread(times[title], "ms", 1e3) for times in (small, large)),
            f"{statistics.median(large[title]) / statistics.median(small[title]):.1f}",
        ]
        for title in small
    ]
    print_table(["", *heading, "Ratio"], rows)


def with_jobs(folder, waiting):
    folder.mkdir()
    with contextlib.closing(Cluster(folder)) as cluster:
        ctl, controller = cluster.add_hosts("a", "b", "c", "d", gpus=8).ctl, cluster.controller
        ctl.run("true", hosts=4)
        ctl("drain", "a")
        file = ctl.job_file("true", hosts=4)
        ctl("submit", file)
        controller.stop()
        counts = [str(10 * waiting - 1), str(waiting - RUNS - 1)]
        subprocess.run(
            [PROGRAMS / "bench_fill", controller.state / "muster.db", *counts], check=True
        )
        times = {"A controller's start": []}
        for _ in range(RUNS):
            controller.stop()
            times["A controller's start"].append(timed(controller.start))
        ctl.wait_for_host("d", "READY")
        for words in (["submit", file], ["status"], ["jobs"]):
            times[f"`ctl {words[0]}`"] = [timed(lambda w=words: ctl(*w)) for _ in range(RUNS)]
        assert ctl("jobs").stdout.count("QUEUED") == waiting
        return times


def run_queue(folder, _network):
    small, large = (with_jobs(folder / str(count), count) for count in (1000, 10_000))
    compare(["1,000 waiting, 10,000 finished", "10,000 waiting, 100,000 finished"], small, large)


def run_job_end(_folder, _network):
    subprocess.run([PROGRAMS / "bench_job_end"], check=True)


def run_logs(folder, _network):
    with contextlib.closing(Cluster(folder, flags=["--log-limit", "100GiB"])) as cluster:
        ctl = cluster.add_hosts("a", flags=["--spool-limit", "20GiB"]).ctl
        ctl.limit = 1200
        jobs = []
        for size in (10 << 20, 10 << 30):
            jobs.append(ctl.submit([WORKER, "flood", size // 400], ranks_per_host=4))
            ctl("wait", jobs[-1])
            # A job does not wait for so long a backlog. The spool goes once it is all stored.
            wait_for(lambda: not any(cluster.agents["a"].state.glob("attempts/*")), limit=1200)
        title = "`ctl logs --rank 2 --tail 100`"
        times = [{title: []}, {title: []}]
        for _ in range(RUNS):
            for job, result in zip(jobs, times, strict=True):
                words = ["logs", job, "--rank", 2, "--tail", 100]
                result[title].append(timed(lambda words=words: ctl(*words)))
                assert len(ctl(*words).stdout) == 100 * 100
        compare(["10 MiB of logs", "10 GiB"], *times)
