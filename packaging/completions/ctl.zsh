#compdef ctl
# Commands and flags come from ctl's own help, and jobs and hosts from the cluster.

local ctl=${~words[1]} command=$words[2]
local -a choices

if (( CURRENT == 2 )); then
  choices=(${(f)"$($ctl --help | sed -n 's/^  \([a-z]\+\)  \+\([A-Z]\)/\1:\2/p')"})
elif (( ${words[(i)--]} < CURRENT )); then
  # These words are the job's own.
  _files; return
elif [[ $PREFIX == -* ]]; then
  choices=(${(f)"$($ctl $command --help 2>/dev/null |
    sed -n 's/^  \(-.,\)\?\(--[a-z-]\+\).*  /\2:/p')"})
else
  case "$command $words[CURRENT-1]" in
    *" --host" | "drain "[^-]* | "undrain "* | "remove "*)
      choices=(${(f)"$(timeout 2 $ctl hosts 2>/dev/null | awk 'NR > 1 { print $1 ":" $2 }')"}) ;;
    *" --log-dir") _directories; return ;;
    "token token") choices=(create list revoke) ;;
    "signal signal") choices=(SIGHUP SIGINT SIGTERM SIGUSR1 SIGUSR2) ;;
    logs* | status* | wait* | cancel* | signal* | stacks*)
      choices=(${(f)"$(timeout 2 $ctl jobs 2>/dev/null | awk 'NR > 1 { print $1 ":" $2 }')"}) ;;
    *) _files; return ;;
  esac
fi
_describe ctl choices
