"""A host with a kernel of its own, in which a real OOM kill can reach nothing else."""

import os
import shutil
import subprocess

import pytest

from harness import sanitizers
from harness.ctl import SYSTEM_PATH
from harness.waiting import wait_for

INIT = """#!/bin/sh
[ $$ = 1 ] || exit
export PATH={path} TMPDIR=/dev/shm
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
mkdir -p /dev/shm; mount -t tmpfs shm /dev/shm; ln -s /proc/self/fd /dev/fd
mount -t cgroup2 cgroup /sys/fs/cgroup
ip link set lo up; ip address add {address}/24 dev vec0; ip link set vec0 up
echo guest is up
{before}
{agent}
"""


class Guest:
    """User-mode Linux. It sees this machine's files, and can write to none of them."""

    def __init__(self, cluster, name, memory, before=""):
        if not shutil.which("linux.uml"):
            pytest.skip("needs Debian's user-mode-linux")
        if not os.access("/dev/net/tun", os.W_OK):
            pytest.skip("needs /dev/net/tun, for the guest's network")
        if sanitizers.ENABLED:
            pytest.skip("a sanitized agent does not start under user-mode Linux")
        hub = cluster.network.hub
        hub.shell("ip tuntap add tap0 mode tap; ip link set tap0 master bridge0 up")
        agent = (
            f"{cluster.programs}/muster-agent --state-dir /dev/shm/agent --name {name} --allow-root"
            f" --devices none --controller {hub.address}:7470 --token-file {cluster.join_token}"
        )
        init = cluster.folder / "init"
        init.write_text(
            INIT.format(path=SYSTEM_PATH, address="10.77.0.200", agent=agent, before=before)
        )
        init.chmod(0o755)
        self._log = cluster.folder / "guest.log"
        kernel = f"linux.uml mem={memory} rootfstype=hostfs rootflags=/ ro quiet init={init}"
        kernel += " con=null con0=null,fd:1 vec0:transport=tap,ifname=tap0"
        # The guest's processes are this machine's too. They end with their namespace.
        command = ["unshare", "--pid", "--fork", "--kill-child", *kernel.split()]
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(
                hub.wrap(command),
                env={"PATH": SYSTEM_PATH, "HOME": str(cluster.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(lambda: self._process.poll() is not None or name in cluster.ctl.hosts())
        if "guest is up" not in self.log:
            pytest.skip(f"user-mode Linux does not boot on this machine: {self.log[-300:]}")

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print(f"--- guest\n{self.log[-2000:]}")
