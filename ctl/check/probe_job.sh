# shellcheck shell=bash
# Reports the space in the job's folder, then runs $__code, the text of versions.py.
echo "fact disk $(df -Pk . | awk 'NR == 2 { print $4 }')"
[ -z "${__python?}" ] || "$__python" -c "${__code?}"
