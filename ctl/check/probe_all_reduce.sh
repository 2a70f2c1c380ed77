# shellcheck shell=bash
# Runs $__code, the text of all_reduce.py.
exec "${__python?}" -c "${__code?}"
