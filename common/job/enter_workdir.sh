# shellcheck shell=bash
# Enters the job's folder, $__workdir, if the host has it. This is a single line, so that bash's
# errors number the lines of the command that follows from 2.
[[ ${__workdir?} != "~"* ]] || __workdir=$HOME${__workdir:1}; cd "$__workdir" 2>/dev/null || true
