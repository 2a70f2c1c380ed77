"""Says where it stands, under the name in its last argument. It imports no framework."""

import os
import sys

env = os.environ
assert env.get("MUSTER_RANK") == env["RANK"], "Muster did not start this worker"
place = f"rank {env['RANK']} of {env['WORLD_SIZE']} on {env['MUSTER_HOST']}"
# print() writes the newline apart, so two workers' lines could mix in the script's own log.
sys.stdout.write(f"{sys.argv[-1]}: {place}\n")
