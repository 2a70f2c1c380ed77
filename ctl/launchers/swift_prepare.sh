# shellcheck shell=bash
# Finds the modules behind swift's subcommands. $__find_package is the text of swift_find.py.
MUSTER_SWIFT=$("$MUSTER_PYTHON" -c "${__find_package?}")/cli
export MUSTER_SWIFT
