# Runs a script that came with the job, in $MUSTER_SCRIPT, because its file cannot be run as it is.
# Nothing can set BASH_SOURCE, so the script reads __source in its place. This must be one line, for
# the script's own line numbers to hold.
# shellcheck disable=SC2034
__source=$0; eval "unset MUSTER_SCRIPT; $MUSTER_SCRIPT"
