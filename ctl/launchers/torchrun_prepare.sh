# shellcheck shell=bash
# torchrun starts its workers with $PYTHON_EXEC, if that is set.
MUSTER_PYTHON=${PYTHON_EXEC:-$MUSTER_PYTHON}
