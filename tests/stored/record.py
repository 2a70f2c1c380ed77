"""Has the latest release write its state folders, and keeps them for later releases' tests.

    PYTHONPATH=tests tests/isolated ~/.cache/muster/tools/bin/python tests/stored/record.py FOLDER

The keys and tokens in them belong to a cluster that exists only while this runs.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.cluster import Cluster
from harness.network import Network
from harness.releases import RELEASED
from harness.waiting import WAIT_FOR_GO, wait_for


def run_jobs(cluster):
    ctl = cluster.add_hosts("a", "b", gpus=2).ctl
    # The test's machine is then another one, even if it is this one.
    cluster.cut_power("a")
    cluster.agents["a"].start()
    cluster.ctl_of("ada")
    ctl.run("echo hello from $RANK", hosts=2, setup="echo set up")
    ctl.run(
        "[ $RANK = 1 ] || sleep 600; python3 -c 1/0", 1, hosts=2, restarts=1, notify="echo told"
    )
    ctl("wait", ctl.status()["notify_job_id"])
    ctl.wait_for_state(ctl.submit("sleep 600"), "RUNNING")
    ctl("cancel")
    ctl("drain", "b", "--reason", "a fan is loud")
    ended = range(1, int(ctl.status()["id"]) + 1)
    unreported = ctl.submit(
        f"echo early; {WAIT_FOR_GO}; echo late; exit 6", hosts=["a"], ranks_per_host=1
    )
    ctl.wait_for_output(unreported, "early")
    queued = ctl.submit("echo $KEY", hosts=["a"], workdir="/", env={"KEY": "kept"})
    answers = {
        "statuses": [ctl.status(job) for job in [*ended, unreported, queued]],
        "logs": {job: sorted(ctl("logs", job).stdout.splitlines()) for job in ended},
        "view_key": ctl("dashboard", "--key", "--valid-for", "3650d").stdout.strip(),
        "unreported": unreported,
        "queued": queued,
    }
    cluster.controller.stop()
    ctl.write("go", "")
    wait_for(lambda: not cluster.keepers())
    return answers


def main(into):
    into.mkdir()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Network()) as network,
        contextlib.closing(Cluster(folder, network, programs=RELEASED)) as cluster,
    ):
        (into / "answers.json").write_text(json.dumps(run_jobs(cluster), indent=1) + "\n")
        kept = ["controller", "a", "b", "ada.yaml"]
        subprocess.run(["tar", "-cJf", into / "state.tar.xz", "-C", folder, *kept], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
