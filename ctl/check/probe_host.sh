# shellcheck shell=bash
# Reports the host's space, whether logind removes shared memory, and which $__peers it cannot reach.
echo "fact shm $(df -Pk /dev/shm | awk 'NR == 2 { print $2 }')"
echo "fact disk $(df -Pk "${TMPDIR:-/tmp}" | awk 'NR == 2 { print $4 }')"
if [ -d /run/systemd/seats ] && ((UID >= 1000)) && [ ! -e "/var/lib/systemd/linger/$USER" ]; then
  answer=$(busctl get-property org.freedesktop.login1 /org/freedesktop/login1 \
    org.freedesktop.login1.Manager RemoveIPC 2>/dev/null)
  [ "$answer" != "b true" ] || echo "fact remove_ipc yes"
fi
# Nothing listens on the port, so a refusal shows that packets get there and back.
# shellcheck disable=SC2016,SC2046
echo "fact unreached" $(
  for peer in ${__peers?}; do
    { said=$(LC_ALL=C timeout 3 bash -c 'exec 3<>"/dev/tcp/$0/$MASTER_PORT"' "$peer" 2>&1) ||
      [[ $said == *refused* ]] || echo "$peer"; } &
  done
  wait
)
