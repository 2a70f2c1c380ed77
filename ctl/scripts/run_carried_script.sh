# shellcheck shell=sh disable=SC2034
# Runs a script that came with the job, in $MUSTER_SCRIPT, because its file cannot be run as it is.
# Nothing can set BASH_SOURCE, so the script reads __source in its place. Tracing is off for the
# eval, which would print the whole script. This is one line, so that the script's line numbers hold.
{ case $- in *x*) __trace='set -x;' ;; *) __trace= ;; esac; set +x; } 2>/dev/null; __source=$0; eval "unset MUSTER_SCRIPT; $__trace $MUSTER_SCRIPT"
