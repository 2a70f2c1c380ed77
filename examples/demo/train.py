"""Data-parallel linear regression with no framework: ranks average gradients through rank 0."""

import argparse
import os
import random
import socket
import time

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
MASTER = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def meet() -> list[socket.socket]:
    """Rank 0 gets a connection to every other rank, and each of those one to rank 0."""
    if RANK == 0:
        server = socket.create_server(("", MASTER[1]))
        return [server.accept()[0] for _ in range(WORLD_SIZE - 1)]
    while True:
        try:
            return [socket.create_connection(MASTER)]
        except ConnectionRefusedError:
            time.sleep(0.05)


def send(peer: socket.socket, values: list[float]) -> None:
    peer.sendall(" ".join(map(repr, values)).encode() + b"\n")


def receive(peer: socket.socket) -> list[float]:
    line = peer.makefile().readline()
    if not line:
        raise ConnectionError("Connection closed by peer")
    return [float(word) for word in line.split()]


def average(values: list[float], peers: list[socket.socket]) -> list[float]:
    if RANK != 0:
        send(peers[0], values)
        return receive(peers[0])
    everyone = [values, *map(receive, peers)]
    mean = [sum(column) / WORLD_SIZE for column in zip(*everyone, strict=True)]
    for peer in peers:
        send(peer, mean)
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--break-rank", type=int, help="this rank fails halfway")
    broken = parser.parse_args().break_rank

    peers = meet()
    print(f"joined {WORLD_SIZE} ranks from {os.environ['MUSTER_HOST']}")
    rng = random.Random(RANK)
    samples = [(x, 3 * x + 1) for x in (rng.uniform(-1, 1) for _ in range(64))]
    slope = offset = 0.0
    for step in range(100):
        if step == 50 and broken is not None:
            if broken == RANK:
                raise ValueError(f"bad sample in step {step}")
            # As ranks do that wait in a collective for one that has died.
            time.sleep(3600)
        errors = [(x, slope * x + offset - y) for x, y in samples]
        gradient = [sum(x * e for x, e in errors), sum(e for _, e in errors)]
        mean = average([total / len(samples) for total in gradient], peers)
        slope, offset = slope - 0.5 * mean[0], offset - 0.5 * mean[1]
    print(f"learnt y = {slope:.3f}x + {offset:.3f}")


if __name__ == "__main__":
    main()
