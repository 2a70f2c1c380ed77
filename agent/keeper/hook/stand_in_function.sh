# shellcheck shell=bash
# The body of the bash function that each stand-in has. Unlike an entry on the PATH, it outlasts a
# login shell's profile, and comes before a real program that the script puts first.
"$MUSTER_HOOK/bin/${FUNCNAME[0]}" "$@"
