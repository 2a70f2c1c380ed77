# shellcheck shell=bash
# Makes `conda activate` in a job's setup say why it fails. Most .bashrc files return at once in a
# script, before the lines that `conda init` added.
if ! declare -F conda >/dev/null; then
  conda() {
    if [[ $1 != *activate ]] && type -P conda >/dev/null; then command conda "$@"; return; fi
    echo "conda is not set up in this shell: ~/.bashrc usually returns early in a script, before" \
      "conda's lines. Use the job key 'conda: NAME' in place of 'conda activate NAME'." >&2
    return 127
  }
fi
