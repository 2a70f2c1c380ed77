#!/bin/sh
# CMake fills in the daemon's name.
set -e
daemon=@daemon@
[ "$1" = configure ] || exit 0

mkdir -p /etc/muster
if [ "$daemon" = controller ]; then
  systemd-sysusers muster-controller.conf
  [ -e /etc/muster/controller.yaml ] || echo 'listen: 0.0.0.0:7470' >/etc/muster/controller.yaml
fi

# An upgrade leaves a service that was turned off as it is.
[ -n "$2" ] || systemctl --quiet enable "muster-$daemon.service"
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  deb-systemd-invoke restart "muster-$daemon.service" || true
fi
