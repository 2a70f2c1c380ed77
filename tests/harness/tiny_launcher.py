"""A launcher that speaks on the job's socket as the hook does, and starts in no time.

tiny_launcher.py [KEY=JSON ...] -- COMMAND...   The keys are those of a LaunchWish.
"""

import base64
import json
import os
import signal
import socket
import struct
import subprocess
import sys


class Keeper:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(os.environ["MUSTER_HOOK"] + "/socket")
        self._replies = self.socket.makefile("rb")

    def send(self, **request):
        data = json.dumps(request).encode()
        self.socket.sendall(struct.pack("<I", len(data)) + data)

    def receive(self):
        (size,) = struct.unpack("<I", self._replies.read(4))
        return json.loads(self._replies.read(size))


def encode(text):
    return base64.b64encode(str(text).encode()).decode()


def variables(values):
    return [{"name": name, "value": encode(value)} for name, value in values.items()]


def launch(wish, command):
    keeper = Keeper()
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        wish["visible_gpus"] = os.environ["CUDA_VISIBLE_DEVICES"]
    keeper.send(want={"launcher": "tiny", "program": command[-1], **wish})
    reply = keeper.receive()
    if "declined" in reply:
        return subprocess.call(command, env=os.environ | {"RANK": "alone"})
    if "error" in reply:
        sys.exit(reply["error"])
    bound = reply["bound"]
    ranks = [
        {
            "argv": [encode(word) for word in command],
            "env": variables({"RANK": bound.get("first_rank", 0) + local}),
        }
        for local in range(bound["rank_count"])
    ]
    shared = variables(os.environ | {"WORLD_SIZE": bound["world_size"]})
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    keeper.send(start={"ranks": ranks, "env": shared, "folder": encode(os.getcwd()), "umask": 18})
    while "output" in (reply := keeper.receive()):
        stream = sys.stdout if reply["output"]["stream"] == 1 else sys.stderr
        stream.buffer.write(base64.b64decode(reply["output"]["data"]))
        stream.flush()
    return int("error" in reply or any(reply["ended"]["exits"]))


if __name__ == "__main__":
    dashes = sys.argv.index("--")
    pairs = (word.split("=", 1) for word in sys.argv[1:dashes])
    sys.exit(launch({key: json.loads(value) for key, value in pairs}, sys.argv[dashes + 1 :]))
