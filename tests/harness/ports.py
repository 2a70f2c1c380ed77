import itertools
import os
import socket

# Below both the ephemeral range and Muster's own choices, with a block for each pytest worker.
_FIRST = 10_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = itertools.cycle(range(_FIRST, _FIRST + 500))


def free_port():
    """One that nothing else in the tests can take, even while it is closed."""
    for port in itertools.islice(_ports, 500):
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        return port
    raise OSError("no port is free")
