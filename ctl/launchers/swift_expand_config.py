# Takes MODULE CONFIG [ARGUMENT...], has swift's own code expand the config, and runs the module.
import os
import sys

sys.path.pop(0)
from swift.cli.main import parse_yaml_args

arguments = sys.argv[2:]
parse_yaml_args(arguments)
if "RANK" not in os.environ and os.environ.keys() & {"NNODES", "NPROC_PER_NODE"}:
    sys.exit(
        sys.argv[2] + " has counts that ctl could not read; use the keys hosts and ranks_per_host"
    )
os.execv(sys.executable, [sys.executable, "-u", sys.argv[1], *arguments])
