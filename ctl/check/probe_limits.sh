# shellcheck shell=bash
# Reports the limits that a worker would run under.
echo "fact memlock $(ulimit -l)"
echo "fact files $(ulimit -n)"
