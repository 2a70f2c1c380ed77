#include "common/job/plan_steps.h"

#include <string>

#include "absl/strings/match.h"

#include "common/base/text.h"
#include "common/os/account.h"

namespace muster {
namespace {

// Not bin/activate, which holds the path where the folder was first made.
constexpr char kActivateVenv[] = R"sh(
if [ ! -x "$__where/bin/python" ]; then
  echo "venv: cannot run $__where/bin/python" >&2
  exit 1
fi
export VIRTUAL_ENV=$__where PATH=$__where/bin:$PATH
unset PYTHONHOME
)sh";

// conda's own activation takes a second and needs conda on PATH. This does what it does: the
// variables, then the packages' scripts.
constexpr char kActivateConda[] = R"sh(
__find_conda() {
  local base tool folder prefix
  if [[ $1 == /* ]]; then [ -d "$1/conda-meta" ] && echo "$1"; return; fi
  local bases=("${MAMBA_ROOT_PREFIX-}" "${CONDA_PREFIX%/envs/*}")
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
if ! CONDA_PREFIX=$(__find_conda "$__where"); then
  echo "conda: found no environment '$__where'; give its full path, as 'conda env list' shows it" >&2
  exit 1
fi
export CONDA_PREFIX CONDA_DEFAULT_ENV=$__where CONDA_SHLVL=1 PATH=$CONDA_PREFIX/bin:$PATH
unset VIRTUAL_ENV
if [ -s "$CONDA_PREFIX/conda-meta/state" ] && [ -x "$CONDA_PREFIX/bin/python" ]; then
  eval "$("$CONDA_PREFIX/bin/python" -I -c 'import json, shlex, sys
for name, value in json.load(open(sys.argv[1])).get("env_vars", {}).items():
    if value != "***unset***": print("export", shlex.quote(f"{name}={value}"))
' "$CONDA_PREFIX/conda-meta/state")"
fi
for __hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
  if [ -r "$__hook" ]; then . "$__hook"; fi
done
)sh";

// Most .bashrc files return at once in a script, before the lines that `conda init` added.
constexpr char kExplainMissingConda[] = R"sh(
if ! declare -F conda >/dev/null; then
  conda() {
    if [[ $1 != *activate ]] && type -P conda >/dev/null; then command conda "$@"; return; fi
    echo "conda is not set up in this shell: ~/.bashrc usually returns early in a script, before" \
      "conda's lines. Use the job key 'conda: NAME' in place of 'conda activate NAME'." >&2
    return 127
  }
fi
)sh";

std::string Exports(const Variables& variables) {
  std::string script;
  for (const v1::Variable& variable : variables) {
    absl::StrAppend(&script, "export ", variable.name(), "=", ShellQuote(variable.value()), "\n");
  }
  return script;
}

std::string Activation(const v1::JobSpec& spec, const v1::Account& account) {
  if (spec.venv().empty() && spec.conda().empty()) return "";
  return absl::StrCat(
      "__where=",
      ShellQuote(ExpandHome(spec.venv().empty() ? spec.conda() : spec.venv(), account.home())),
      spec.venv().empty() ? kActivateConda : kActivateVenv);
}

// A login shell's profile may reset PATH, other variables and the folder. This puts back the job's.
std::string UndoProfile(const v1::JobSpec& spec, const v1::Plan& plan) {
  Variables inherited;
  std::string path;
  for (const v1::Variable& variable : spec.inherited_env()) {
    if (variable.name() == "PATH") {
      path = absl::StrCat("PATH=", ShellQuote(variable.value()), ":$PATH\n");
    } else {
      *inherited.Add() = variable;
    }
  }
  return absl::StrCat(Exports(inherited), path, "cd ", ShellQuote(plan.workdir()), " || exit\n");
}

v1::Step& AddStep(const std::string& name, const std::string& preamble, const std::string& script,
                  v1::Plan& plan) {
  v1::Step& step = *plan.add_steps();
  step.set_name(Printable(name));
  step.set_preamble(preamble);
  step.set_script(script);
  step.set_inherited(true);
  return step;
}

}  // namespace

void AddSteps(const v1::JobSpec& spec, const Variables& own, v1::Plan& plan) {
  const std::string exports = Exports(own);
  const std::string activation = Activation(spec, plan.account());
  if (!spec.setup().empty()) {
    const std::string preamble =
        absl::StrCat(UndoProfile(spec, plan), exports, activation,
                     absl::StrContains(spec.setup(), "conda activate") ? kExplainMissingConda : "");
    AddStep("setup", preamble, spec.setup(), plan).set_login(true);
  } else if (!activation.empty()) {
    AddStep(spec.venv().empty() ? "conda" : "venv", activation, "", plan)
        .set_failure("cannot activate the job's environment");
  }
  for (const std::string& check : spec.precheck()) {
    AddStep("precheck " + Quoted(check), exports + "set -o pipefail\n", check, plan)
        .set_inherited(false);
  }
  if (const v1::Launch& launch = spec.launch(); !launch.prepare().empty()) {
    AddStep("the check of the " + launch.replaces() + " line", exports, launch.prepare(), plan)
        .set_failure(Printable("cannot run the " + launch.replaces() + " line"));
  }
}

}  // namespace muster
