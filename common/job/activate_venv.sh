# shellcheck shell=bash
# Activates the venv at $__where. Its own bin/activate is not used, because that holds the path
# where the venv was first made, and it may have been moved since.
if [ ! -x "${__where?}/bin/python" ]; then
  echo "venv: cannot run $__where/bin/python" >&2
  exit 1
fi
export VIRTUAL_ENV=$__where PATH=$__where/bin:$PATH
unset PYTHONHOME
