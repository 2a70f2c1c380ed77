# Prints an `export` for each variable that `conda env config vars set` stored in the given file.
import json
import shlex
import sys

with open(sys.argv[1]) as state:
    for name, value in json.load(state).get("env_vars", {}).items():
        if value != "***unset***":
            print("export", shlex.quote(f"{name}={value}"))
