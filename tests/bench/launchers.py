"""Each launcher's command lines for 8 ranks on each of the hosts, with its best settings."""

import json

from measuring import PROGRAMS, WORKER

from harness.frameworks import TORCH
from harness.ports import free_port

RANKS_PER_HOST = 8


class Launchers:
    """A method returns the commands to start at once."""

    def __init__(self, site, cluster):
        self._site = site
        self._cluster = cluster
        self._hosts = list(site.hosts.values())
        self.ranks = RANKS_PER_HOST * len(self._hosts)
        self.env = cluster.ctl.env
        # Within an allocation, srun has no scheduler to wait for.
        salloc = f"salloc --no-shell --nodes={len(self._hosts)} --exclusive 2>&1"
        self._allocation = site.shell(salloc).stdout.split("allocation ")[1].split()[0]
        # In place of ssh, which would cost mpirun a login to each host.
        self._shell = site.folder / "enter"
        cases = "".join(f"{host.name}) pid={host.pid};;" for host in self._hosts)
        self._shell.write_text(
            f'#!/bin/sh\ncase $1 in {cases} esac; shift\nexec nsenter -t $pid -n -u sh -c "$*"\n'
        )
        self._shell.chmod(0o755)

    def bare(self, command):
        return [[WORKER, "spawn", str(self.ranks), *command[1:]]]

    def muster(self, command, restarts=0):
        keys = {"hosts": len(self._hosts), "ranks_per_host": RANKS_PER_HOST, "restarts": restarts}
        job = self._cluster.ctl.write("job.yaml", json.dumps({"command": command, **keys}))
        return [[PROGRAMS / "ctl", "run", job]]

    def srun(self, command):
        flags = f"--jobid={self._allocation} --ntasks={self.ranks} --kill-on-bad-exit --mpi=none"
        return [["srun", *flags.split(), "--cpu-bind=none", "--overlap", *command]]

    def mpirun(self, command):
        hosts = ",".join(f"{host.name}:{RANKS_PER_HOST}" for host in self._hosts)
        settings = {
            "plm": "rsh",
            "plm_rsh_agent": self._shell,
            "plm_rsh_no_tree_spawn": 1,
            "odls_base_sigkill_timeout": 0,
            "rtc": "^hwloc",
        }
        flags = [word for name, value in settings.items() for word in ("--mca", name, str(value))]
        flags += ["--allow-run-as-root", "--bind-to", "none", "--host", hosts]
        return [["mpirun.openmpi", *flags, "-n", str(self.ranks), *command]]

    def torchrun(self, command, restarts=0):
        """Only its c10d rendezvous lets the other hosts hear of a restart. Static starts sooner."""
        master = f"{self._hosts[0].address}:{free_port()}"
        flags = f"--nnodes={len(self._hosts)} --nproc-per-node={RANKS_PER_HOST} --no-python"
        flags += f" --monitor-interval=0.05 --max-restarts={restarts} --rdzv-endpoint={master}"
        if restarts:
            flags += " --rdzv-backend=c10d --rdzv-conf=last_call_timeout=1"
        return [
            host.wrap([TORCH / "bin/torchrun", *flags.split(), f"--node-rank={rank}", *command])
            for rank, host in enumerate(self._hosts)
        ]
