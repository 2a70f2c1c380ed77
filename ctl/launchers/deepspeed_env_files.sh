# shellcheck shell=bash
# Exports what DeepSpeed's runner hands to the workers that it starts over ssh: PYTHONPATH, and the
# lines of .deepspeed_env. The runner gathers the lines by name, so a later line replaces an earlier
# one before either is expanded. It then has the remote shell export each value in double quotes.
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
declare -A __values=() __places=()
__names=() __files=({"$HOME",.}/"${DS_ENV_FILE:-.deepspeed_env}")
[[ ${DS_ENV_FILE-} != /* ]] || __files=("$DS_ENV_FILE")
__pattern='^[[:space:]]*(export +)?([A-Za-z_][A-Za-z0-9_]*)[[:space:]]*=[[:space:]]*(.*[^[:space:]])?'
for __file in "${__files[@]}"; do
  [ -f "$__file" ] || continue
  __text=$(cat "$__file")
  __text=${__text#$'\xef\xbb\xbf'} __text=${__text//$'\r\n'/$'\n'} __number=0
  while IFS= read -r __entry; do
    __place=$__file:$((++__number))
    if [[ $__entry =~ $__pattern ]]; then
      __name=${BASH_REMATCH[2]}
      [ -n "${__places[$__name]-}" ] || __names+=("$__name")
      __values[$__name]=${BASH_REMATCH[3]} __places[$__name]=$__place
    elif [[ ! $__entry =~ ^[[:space:]]*(#|$) ]]; then
      echo "$__place: expected NAME=VALUE, in UTF-8" >&2
      exit 1
    fi
  done <<<"${__text//$'\r'/$'\n'}"
done
for __name in "${__names[@]}"; do
  __value=${__values[$__name]}
  [[ $__value == \"*\" ]] || __value=\"$__value\"
  if ! "$BASH" -nc ": $__value" 2>/dev/null || ! eval "export $__name=$__value"; then
    echo "${__places[$__name]}: bash cannot expand the value of $__name; check its quotes" >&2
    exit 1
  fi
done
