# shellcheck shell=bash
# Without these variables, a lone process forms no process group.
unset RANK LOCAL_RANK WORLD_SIZE LOCAL_WORLD_SIZE
