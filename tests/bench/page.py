"""How the dashboard fares with 2,000 simulated hosts that run one job."""

import contextlib
import time

from measuring import print_table
from scale import Load

from harness.cluster import Cluster
from harness.web import chromium

SECONDS = 20
WATCH = """window.stalls = [0]
new PerformanceObserver((tasks) => stalls.push(...tasks.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask" })"""


def run(folder, _network, hosts=2000):
    with (
        contextlib.closing(Cluster(folder)) as cluster,
        contextlib.closing(Load(cluster, hosts)) as load,
        chromium() as browser,
    ):
        load.hear("connected")
        job = cluster.ctl.submit("true", hosts=hosts)
        cluster.ctl.wait_for_state(job, "RUNNING")
        page = browser.new_page()
        link = cluster.ctl("dashboard").stdout.strip()
        rows = []
        for name, address in [("Cluster", link), ("Job", f"{link.split('#')[0]}#/job/{job}")]:
            start = time.monotonic()
            page.goto(address)
            page.wait_for_selector(
                f"{'.of-ranks' if name == 'Job' else '.hosts'} > :nth-child({hosts})"
            )
            shown = time.monotonic() - start
            time.sleep(2)
            page.evaluate(WATCH)
            time.sleep(SECONDS)
            rows.append([name, f"{shown:.1f} s", f"{max(50, *page.evaluate('stalls')):.0f} ms"])
    print_table(["Page", "Until it is drawn", "Longest stall after that, at most"], rows)
