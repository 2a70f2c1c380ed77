"""How the dashboard fares with 2,000 simulated hosts that run one job."""

import contextlib
import signal
import time

from measuring import print_table, spread
from scale import RUNS, Load

from harness.cluster import Cluster
from harness.web import chromium

# The browser reports only those of 50 ms or more.
WATCH = """window.stalls = []
new PerformanceObserver((frames) => stalls.push(...frames.getEntries().map((f) => f.duration)))
  .observe({ type: "long-animation-frame" })"""


def longest_stall(page, change, selector):
    """From the change until a moment after the page shows it."""
    page.evaluate("stalls = []")
    change()
    page.wait_for_function(f"() => document.querySelector({selector!r})", polling=200)
    time.sleep(1)
    return max([50, *page.evaluate("stalls")]) / 1000


def visit(page, cluster, load, hosts, of_job):
    """Yields what was measured, and its seconds."""
    ctl = cluster.ctl
    job = ctl.submit("true", hosts=hosts)
    ctl.wait_for_state(job, "RUNNING")
    link = ctl("dashboard").stdout.strip()
    start = time.monotonic()
    page.goto(link)
    if of_job:
        page.goto(f"{link.split('#')[0]}#/job/{job}")
    page.wait_for_selector(f"{'.of-ranks' if of_job else '.hosts'} > :nth-child({hosts})")
    yield "Opened, to drawn", time.monotonic() - start
    time.sleep(2)

    yield "Longest stall with no change", longest_stall(page, lambda: time.sleep(5), "h1")
    if not of_job:
        last = max(ctl.hosts())
        drained = longest_stall(page, lambda: ctl("drain", last), ".host.warn")
        yield "The same, as one host is drained", drained
        ctl("undrain", last)
        page.wait_for_selector(".host.warn", state="detached")
        time.sleep(1)
    ended = ".verdict.bad" if of_job else ".host:last-child .cell.dim"
    failed = longest_stall(page, lambda: load.process.send_signal(signal.SIGUSR1), ended)
    yield "The same, as the job fails on every host", failed
    ctl("wait", job, status=137)


def run(folder, _network, hosts=2000):
    results = {}
    with (
        contextlib.closing(Cluster(folder)) as cluster,
        contextlib.closing(Load(cluster, hosts)) as load,
        chromium() as browser,
    ):
        load.hear("connected")
        for of_job in [False, True] * RUNS:
            with browser.new_page() as page:
                page.add_init_script(WATCH)
                for title, seconds in visit(page, cluster, load, hosts, of_job):
                    results.setdefault(title, ([], []))[of_job].append(seconds)
    rows = [
        [title, *(spread(times, "ms", 1e3) if times else "" for times in by_page)]
        for title, by_page in results.items()
    ]
    print_table(["", "The cluster's page", "The job's"], rows)
