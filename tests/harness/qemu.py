"""Machines with systemd and cgroup v2: a bare Debian under qemu, on a Network's bridge."""

import subprocess

import pytest

from harness.ctl import SYSTEM_PATH
from harness.frameworks import CACHE
from harness.waiting import wait_for

ROOT = CACHE / "guest/root"

FURNISH = """
echo 'ada:*:1000:1000::/home/ada:/bin/bash' >>etc/passwd; echo 'ada:x:1000:' >>etc/group
install -d -o 1000 -g 1000 home/ada home/ada/.ssh; cp ../key.pub home/ada/.ssh/authorized_keys
echo 'ada ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/ada; echo 'Defaults !fqdn' >>etc/sudoers.d/ada
systemctl --quiet --root=. enable systemd-networkd
rm -f etc/hostname etc/resolv.conf
"""


class Guests:
    """Each has the account ada, who may use sudo. `bin` holds an ssh that knows them by name."""

    def __init__(self, folder, network, *names):
        if not ROOT.exists():
            pytest.skip("needs the Debian root that ./dev test systemd makes")
        self.bin = folder / "ssh-bin"
        self._folder = folder
        self._hub = network.hub
        self._machines = []
        self.addresses = {name: f"10.77.0.{101 + i}" for i, name in enumerate(names)}
        self._make_disk()
        self._make_ssh()
        for number, name in enumerate(names):
            self._boot(number, name)
        for name in names:
            self._wait_for_ssh(name)

    def run(self, name, script, check=True, text=""):
        command = self._hub.wrap([self.bin / "ssh", name, script])
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=600)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def copy(self, name, *paths):
        """Into ada's home folder."""
        for path in paths:
            command = self._hub.wrap([self.bin / "ssh", name, f"cat >{path.name}"])
            subprocess.run(command, input=path.read_bytes(), check=True, timeout=600)

    def close(self):
        for name in self.addresses:
            print(self.run(name, "sudo journalctl -n 60 -u 'muster*'", check=False).stdout)
        for machine in self._machines:
            machine.kill()
            machine.wait()

    def _wait_for_ssh(self, name):
        try:
            wait_for(lambda: not self.run(name, "true", check=False).returncode, limit=600)
        except TimeoutError:
            console = (self._folder / f"{name}.console").read_text(errors="replace")
            pytest.fail(f"{name} did not boot. Its console:\n{console}")

    def _make_disk(self):
        networks = "".join(
            f"printf '[Match]\\nMACAddress=52:54:00:00:00:0{i}\\n[Network]\\n"
            f"Address={address}/24\\nLinkLocalAddressing=no\\n' >etc/systemd/network/{i}.network;"
            f"echo {address} {name} >>etc/hosts\n"
            for i, (name, address) in enumerate(self.addresses.items())
        )
        self._hub.shell(
            f"""cd {self._folder}; mkdir root upper work-of-overlay
            ssh-keygen -qt ed25519 -N '' -f key
            mount -t overlay root -o lowerdir={ROOT},upperdir=upper,workdir=work-of-overlay root
            (cd root; {FURNISH}{networks})
            mke2fs -q -t ext4 -d root disk 3G; umount root"""
        )

    def _make_ssh(self):
        config = self._folder / "ssh-config"
        config.write_text(
            f"User ada\nIdentityFile {self._folder}/key\nStrictHostKeyChecking no\nLogLevel ERROR\n"
            "UserKnownHostsFile /dev/null\nConnectTimeout 20\nKexAlgorithms curve25519-sha256\n"
            + "".join(f"Host {n}\n  HostName {a}\n" for n, a in self.addresses.items())
        )
        self.bin.mkdir()
        (self.bin / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {config} "$@"\n')
        (self.bin / "ssh").chmod(0o755)

    def _boot(self, number, name):
        tap = f"tap{number}"
        self._hub.shell(f"ip tuntap add {tap} mode tap; ip link set {tap} master bridge0 up")
        (kernel,), (initrd,) = ROOT.glob("boot/vmlinuz-*"), ROOT.glob("boot/initrd.img-*")
        # Never KVM: inside a virtual machine it may open, and then freeze the guest as it boots.
        options = f"""-accel tcg -m 1G -nodefaults -display none -snapshot
            -serial file:{self._folder}/{name}.console -kernel {kernel} -initrd {initrd}
            -drive file={self._folder}/disk,format=raw,if=virtio -device virtio-rng-pci
            -nic tap,ifname={tap},script=no,model=virtio-net-pci,mac=52:54:00:00:00:0{number}"""
        boot = f"root=/dev/vda rw console=ttyS0 quiet mitigations=off systemd.hostname={name}"
        self._machines.append(
            subprocess.Popen(
                self._hub.wrap(["qemu-system-x86_64", *options.split(), "-append", boot]),
                env={"PATH": SYSTEM_PATH, "TMPDIR": str(self._folder)},
                stdin=subprocess.DEVNULL,
            )
        )
