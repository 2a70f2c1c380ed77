#!/bin/sh
# CMake fills in the daemon's name. Its state and its config stay, as do any ranks.
set -e
[ "$1" = remove ] || exit 0
if [ -d /run/systemd/system ]; then systemctl stop muster-@daemon@.service; fi
systemctl --quiet disable muster-@daemon@.service
