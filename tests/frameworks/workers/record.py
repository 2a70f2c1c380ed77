"""Records what a worker was started with, in $RECORDS/RANK.json."""

import json
import os
import sys

# As it was at exec, before any import could change it.
with open("/proc/self/environ") as file:
    env = dict(entry.split("=", 1) for entry in file.read().split("\0") if entry)
rank = env.get("RANK") or env.get("PADDLE_TRAINER_ID", "0")
record = {"python": os.path.realpath(sys.prefix), "arguments": sys.argv, "env": env}
with open(f"{env['RECORDS']}/{rank}.json", "w") as file:
    json.dump(record, file)
