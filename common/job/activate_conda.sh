# shellcheck shell=bash
# Activates the conda environment $__where, a name or a path. `conda activate` takes a second and
# needs conda on PATH, so this does the same work: it sets the variables, then runs the packages'
# scripts. $__print_variables is the text of conda_variables.py.
__find_conda() {
  local base tool folder prefix
  if [[ $1 == /* ]]; then [ -d "$1/conda-meta" ] && echo "$1"; return; fi
  local bases=("${MAMBA_ROOT_PREFIX-}") active=${CONDA_PREFIX-}
  # An environment that was made with `conda create -p` says nothing of where the base is.
  if [[ $active == */envs/* || -d $active/condabin ]]; then bases+=("${active%/envs/*}"); fi
  for tool in "${CONDA_EXE-}" $(type -P conda mamba); do
    [ -e "$tool" ] && tool=$(readlink -f "$tool") && bases+=("${tool%/*/*}")
  done
  bases+=({"$HOME",/opt,/usr/local}/{miniconda3,miniforge3,anaconda3,mambaforge,micromamba,conda})
  bases+=("$HOME/.conda" "$HOME/.local/share/mamba")
  local prefixes=()
  IFS=: read -ra prefixes <<<"${CONDA_ENVS_PATH-}:${CONDA_ENVS_DIRS-}"
  prefixes=("${prefixes[@]/%//$1}")
  for base in "${bases[@]}"; do
    if [ "$1" = base ]; then prefixes+=("$base"); else prefixes+=("$base/envs/$1"); fi
  done
  if [ -r "$HOME/.conda/environments.txt" ]; then
    while read -r folder; do
      [ "${folder##*/}" != "$1" ] || prefixes+=("$folder")
    done <"$HOME/.conda/environments.txt"
  fi
  for prefix in "${prefixes[@]}"; do
    [ -d "$prefix/conda-meta" ] && echo "$prefix" && return
  done
  return 1
}
if ! CONDA_PREFIX=$(__find_conda "${__where?}"); then
  echo "conda: found no environment '$__where'; give its full path, as 'conda env list' shows it" >&2
  exit 1
fi
export CONDA_PREFIX CONDA_DEFAULT_ENV=$__where CONDA_SHLVL=1 PATH=$CONDA_PREFIX/bin:$PATH
unset VIRTUAL_ENV
if [ -s "$CONDA_PREFIX/conda-meta/state" ] && [ -x "$CONDA_PREFIX/bin/python" ]; then
  eval "$("$CONDA_PREFIX/bin/python" -I -c "${__print_variables?}" "$CONDA_PREFIX/conda-meta/state")"
fi
for __hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
  # shellcheck source=/dev/null
  if [ -r "$__hook" ]; then . "$__hook"; fi
done
