# shellcheck shell=bash
# Fails unless the host has $__target. $__kind is `file`, or `program` for one to find on PATH.
if [ "${__kind?}" = file ]; then [ -e "${__target?}" ]; else type -P "$__target" >/dev/null; fi ||
  { echo "cannot find $__target from $PWD" >&2; exit 1; }
