# shellcheck shell=bash
# The body of the bash function that each stand-in has. Unlike an entry on the PATH, it outlasts a
# login shell's profile, and comes before a real program that the script puts first.
# MUSTER_SUBSHELL tells the stand-in when `kill $!` would reach this shell and not the stand-in.
MUSTER_SUBSHELL=$BASH_SUBSHELL "$MUSTER_HOOK/bin/${FUNCNAME[0]}" "$@"
