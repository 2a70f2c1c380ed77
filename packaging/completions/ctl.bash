# shellcheck shell=bash
# Commands and flags come from ctl's own help, and jobs and hosts from the cluster.

_ctl_first_column() { timeout 2 "$@" 2>/dev/null | awk 'NR > 1 { print $1 }'; }

_ctl() {
  local ctl=${1/#\~/$HOME} word=$2 before=$3 command=${COMP_WORDS[1]} choices
  if ((COMP_CWORD == 1)); then
    choices=$("$ctl" --help | sed -n 's/^  \([a-z]\+\)  \+[A-Z].*/\1/p')
  elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
    # These words are the job's own.
    return
  elif [[ $word == -* ]]; then
    choices=$("$ctl" "$command" --help 2>/dev/null | sed -n 's/^  \(-.,\)\?\(--[a-z-]\+\).*/\2/p')
  else
    case "$command $before" in
      *" --host" | "drain "[!-]* | "undrain "* | "remove "*) choices=$(_ctl_first_column "$ctl" hosts) ;;
      *" --log-dir") return ;;
      "token token") choices="create list revoke" ;;
      "signal signal") choices="SIGHUP SIGINT SIGTERM SIGUSR1 SIGUSR2" ;;
      logs* | status* | wait* | cancel* | signal* | stacks*) choices=$(_ctl_first_column "$ctl" jobs) ;;
      *) return ;;
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _ctl ctl
