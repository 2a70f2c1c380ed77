"""Test hosts: network namespaces on a bridge, which lies in a namespace of its own."""

import subprocess


class Machine:
    """Its own interfaces, host name and mounts. It ends with close()."""

    def __init__(self, name, address):
        self.name = name
        self.address = address
        script = 'hostname "$0" && ip link set lo up && echo && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-c", script, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline(), "cannot make a network namespace"
        self.pid = self._holder.pid

    def wrap(self, command, cwd="/"):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount"]
        return [*enter, "env", f"--chdir={cwd}", *map(str, command)]

    def shell(self, script):
        subprocess.run(self.wrap(["sh", "-ec", script]), check=True)

    def close(self):
        self._holder.communicate()


class Network:
    def __init__(self):
        self.hub = Machine("hub", "10.77.0.1")
        # Without a MAC address of its own, a bridge takes its lowest port's. A new machine could
        # change that, and cut the others off until their ARP entries had expired.
        self.hub.shell(
            "ip link add bridge0 address 02:00:00:00:00:01 type bridge;"
            "ip address add 10.77.0.1/24 dev bridge0;"
            "ip link set bridge0 up"
        )
        self.machines = {}

    def add(self, name, interface="eth0", before=""):
        """`before` runs on the new machine before it gets its interface."""
        machine = Machine(name, f"10.77.0.{len(self.machines) + 10}")
        self.machines[name] = machine
        machine.shell(before)
        self.hub.shell(
            f"ip link add to-{name} type veth peer name {interface} netns {machine.pid};"
            f"ip link set to-{name} master bridge0 up"
        )
        machine.shell(
            f"ip address add {machine.address}/24 dev {interface}; ip link set {interface} up"
        )
        return machine

    def cut(self, name):
        """Packets vanish both ways, with no error to either end."""
        self.hub.shell(f"ip link set to-{name} nomaster")

    def heal(self, name):
        self.hub.shell(f"ip link set to-{name} master bridge0")

    def close(self):
        for machine in [*self.machines.values(), self.hub]:
            machine.close()
