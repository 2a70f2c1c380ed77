# shellcheck shell=bash
# Exports MUSTER_PYTHON, the Python that the launcher $__program would itself run in. That is the
# one on the program's first line or, if the program is a wrapper script, the one beside it.
MUSTER_PYTHON=$(type -P "${__program?}") ||
  { echo "cannot find '$__program' on PATH=$PATH" >&2; exit 1; }
if [[ ${__program##*/} != python* ]]; then
  read -r __first __second _ < <(head -c 512 "$MUSTER_PYTHON" | tail -c +3; echo)
  [[ $__first != */env ]] || __first=$__second
  [[ ${__first##*/} == python* ]] || __first=$(dirname "$(readlink -f "$MUSTER_PYTHON")")/python
  MUSTER_PYTHON=$(type -P "$__first" || type -P python3)
fi
export MUSTER_PYTHON
