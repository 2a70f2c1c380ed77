# shellcheck shell=bash disable=SC2154 # The ERR trap assigns __status.
#
# Runs one step of a host's preparation, and captures the environment that the step leaves.
#
# Descriptor 213 holds the preamble and the script, each ended by a zero byte, since any user can
# read argv. On success, descriptor 214 gets the folder, umask, limits and variables.
#
# The ERR trap stands in for `set -e`. That option would also reach into the functions and sourced
# files of tools such as conda, which are not written for it.
#
# step.cc joins the lines below into one, so that bash numbers the script's own lines from 1. End
# every command with a semicolon, and put no comment among them.
IFS= read -r -d '' __preamble <&213;
IFS= read -r -d '' __script <&213;
exec 213<&-;
eval "$__preamble";
__finish() {
  set +eux;
  trap - ERR EXIT;
  printf '%s\0' "$PWD" "$(umask)" "$(</proc/$$/limits)";
  command -p env -0;
} >&214 2>/dev/null;
trap '[ $? != 0 ] || __finish' EXIT;
trap '__status=$?; [ -n "${BASH_SOURCE-}" ] || {
  [[ $BASH_COMMAND == *__script* ]] || echo "$0: stopped at: $BASH_COMMAND" >&2;
  exit $__status;
}' ERR;
eval "$__script";
{ __finish; } 2>/dev/null
