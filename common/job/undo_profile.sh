# shellcheck shell=bash
# Puts back the job's PATH and folder, which a login shell's profile may have changed.
PATH=${__path_prefix?}$PATH
cd "${__workdir?}" || exit
