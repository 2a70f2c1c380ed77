"""Jobs that run a user's launch script on hosts h1 and h2, with real launchers."""

import shutil
import textwrap

from harness.ctl import ROOT

WORKERS = ROOT / "tests/frameworks/workers"


class Scripts:
    def __init__(self, ctl, network):
        self.ctl = ctl
        for name in ("place.py", "join.py"):
            shutil.copy(WORKERS / name, ctl.work)
        # Launchers look these names up, and with no DNS would wait long for each.
        ctl.write("etc-hosts", "127.0.0.1 localhost\n10.77.0.10 h1\n10.77.0.11 h2\n")
        for machine in network.machines.values():
            machine.shell(f"mount --bind {ctl.work}/etc-hosts /etc/hosts")

    def write(self, name, text):
        return self.ctl.write(name, textwrap.dedent(text))

    def job_file(self, text, env=None, **keys):
        self.write("train.sh", text)
        keys = {"launcher": "script", "hosts": ["h1", "h2"], "ranks_per_host": 2, **keys}
        env = {"HOME": self.ctl.folder, **(env or {})}
        return self.ctl.job_file("bash train.sh", env=env, **keys)

    def run(self, text, status=0, **keys):
        return self.ctl("run", self.job_file(text, **keys), status=status)

    def warnings(self):
        return self.ctl.status().get("warnings", [])
