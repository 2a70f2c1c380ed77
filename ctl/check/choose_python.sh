# shellcheck shell=bash disable=SC2034
# Sets $__python to the replaced launcher's Python, or else to $__job_python or any that is on PATH.
__python=${MUSTER_PYTHON:-$(type -P "${__job_python?}" || type -P python || type -P python3)}
