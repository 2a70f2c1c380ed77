# shellcheck shell=sh
# Stops the agent that start_host.sh started in the folder $0, and removes the folder.
# It is sent as one line, and must have no exclamation mark, since the login shell may be csh.
if [ -d "$0/state" ]; then "$0/ctl" down --state-dir "$0/state" || exit; fi
rm -rf "$0"
