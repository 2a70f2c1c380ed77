# shellcheck shell=bash
# As under accelerate itself, a single process sees no sign of a group and so makes none.
[ -z "${MUSTER_ALONE-}" ] || unset RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE
