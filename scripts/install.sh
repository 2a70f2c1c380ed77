# shellcheck shell=bash
# Installs what ./dev needs: Debian packages, and Python environments cached outside the checkout.

source scripts/packages.sh
tools=$cache/tools

install_build_tools() {
  install_packages ccache cmake g++ help2man mold ninja-build pkg-config protobuf-compiler \
    libabsl-dev libacl1-dev libarchive-dev libc-ares-dev libcli11-dev libdeflate-dev libevent-dev \
    libgmock-dev libgrpc++-dev libgtest-dev libprotobuf-dev libre2-dev libspdlog-dev libsqlite3-dev \
    libssl-dev libyaml-cpp-dev libzstd-dev zlib1g-dev
}

# Installing these would start them on this machine. Tests run them from the folder.
unpack_servers() {
  local folder=$cache/servers missing name
  mapfile -t missing < <(not_in "$folder" openssh-server prometheus slurm-client slurmctld slurmd)
  if ((${#missing[@]} == 0)) || ! command -v apt-get >/dev/null; then return; fi
  unpack_packages "$folder" "${missing[@]}"
  for name in slurmctld slurmd slurmstepd; do ln -sf "$name-wlm" "$folder/usr/sbin/$name"; done
}

# A bare Debian, with nothing to build with, for the packages to be installed in.
install_guest_root() {
  local folder=$cache/guest included=linux-image-cloud-amd64,openssh-server,python3,sudo,systemd-sysv
  install_packages debootstrap e2fsprogs qemu-system-x86
  [[ $(cat "$folder/packages" 2>/dev/null) != "$included" ]] || return 0
  if ((EUID != 0)) || [[ -n ${MUSTER_BORROWING-} ]]; then
    echo "debootstrap needs root." >&2
    exit 1
  fi
  step "Making a Debian root in $folder"
  rm -rf --one-file-system "$folder"
  mkdir -p "$folder"
  unshare --mount --pid --fork debootstrap --variant=minbase --include="$included" bookworm "$folder/root"
  rm -f "$folder"/root/var/cache/apt/archives/*.deb
  echo "$included" >"$folder/packages"
}

# An environment keeps a copy of its requirements, written last, to show that it is whole.
is_installed() { cmp -s "$2" "$1/requirements.txt"; }

install_python_tools() {
  install_packages python3 python3-venv
  is_installed "$tools" tests/requirements.txt && return
  step "Installing the Python tools into $tools"
  /usr/bin/python3 -m venv --clear "$tools"
  "$tools/bin/pip" install --disable-pip-version-check -r tests/requirements.txt
  cp tests/requirements.txt "$tools/"
}

install_lint_tools() {
  install_build_tools
  # Release 22 is the first that skips the libraries' headers, which makes it several times faster.
  install_packages clang-22 clang-format-22 clang-tidy-22 git shellcheck
  install_python_tools
}

install_framework() {
  local folder=$cache/$1 requirements=tests/frameworks/requirements-$1.txt
  is_installed "$folder" "$requirements" && return
  step "Installing $1 and its kin into $folder"
  "$tools/bin/uv" venv --clear --python /usr/bin/python3 "$folder"
  "$tools/bin/uv" pip install --python "$folder" -r "$requirements"
  cp "$requirements" "$folder/requirements.txt"
}

# A real conda environment that borrows the frameworks, to spare a second download.
install_conda_environment() {
  local conda folder=$cache/conda/envs/train requirements=tests/frameworks/requirements-torch.txt
  conda=$(command -v micromamba conda | head -n 1) || true
  if [[ -z $conda ]] || is_installed "$folder" "$requirements"; then return; fi
  step "Making the conda environment $folder"
  local version
  version=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  rm -rf "$folder"
  "$conda" create -q -y -p "$folder" --override-channels -c conda-forge "python=$version"
  echo "$cache/torch/lib/python$version/site-packages" \
    >"$folder/lib/python$version/site-packages/frameworks.pth"
  sed "1c#!$folder/bin/python" "$cache/torch/bin/accelerate" >"$folder/bin/accelerate"
  chmod +x "$folder/bin/accelerate"
  cp "$cache/torch/bin/ninja" "$folder/bin/"
  cp "$requirements" "$folder/requirements.txt"
}

# PyPI's wheel does not load without 3 GB of CUDA's libraries, and conda-forge has one for CPUs.
install_torch_2024() {
  local conda folder=$cache/torch2024 requirements=tests/frameworks/requirements-torch2024.txt
  conda=$(command -v micromamba conda | head -n 1) || true
  if [[ -z $conda ]] || is_installed "$folder" "$requirements"; then return; fi
  step "Installing a PyTorch of 2024 into $folder"
  rm -rf "$folder"
  "$conda" create -q -y -p "$folder" --override-channels -c conda-forge --file "$requirements"
  cp "$requirements" "$folder/requirements.txt"
}

# Tools that start a launcher. They borrow the frameworks, and get only what their commands import.
install_wrappers() {
  local folder=$cache/wrappers requirements=tests/recipes/requirements-wrappers.txt packages
  install_framework torch
  is_installed "$folder" "$requirements" && return
  step "Installing LLaMA-Factory, torchtune, axolotl, xtuner and Colossal-AI into $folder"
  "$tools/bin/uv" venv --clear --python /usr/bin/python3 "$folder"
  "$tools/bin/uv" pip install --python "$folder" --no-deps -r "$requirements"
  packages=$(echo "$folder"/lib/python*/site-packages)
  echo "$cache/torch/${packages#"$folder"/}" >"$packages/frameworks.pth"
  local name
  for name in accelerate deepspeed torchrun trl; do
    sed "1c#!$folder/bin/python" "$cache/torch/bin/$name" >"$folder/bin/$name"
    chmod +x "$folder/bin/$name"
  done
  cp "$requirements" "$folder/requirements.txt"
}

install_frameworks() {
  install_framework torch
  install_framework paddle
  install_conda_environment
  install_torch_2024
}

# The programs of the latest release, built from its commit by its own ./dev.
install_released() {
  local commit folder
  commit=$(<tests/released)
  folder=$cache/released/$commit
  [[ ! -d $folder/bin ]] || return 0
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "This needs commit $commit. In a shallow clone, run 'git fetch --unshallow'." >&2
    exit 1
  fi
  step "Building the release $commit into $folder"
  mkdir -p "$folder/source"
  git archive "$commit" | tar -x -C "$folder/source"
  "$folder/source/dev" build
  mv "$folder/source/build/bin" "$folder/bin"
  rm -r "$folder/source"
}

install_bench_tools() {
  install_released
  install_packages chromium iproute2 openmpi-bin
  unpack_servers
  install_python_tools
  "$tools/bin/uv" pip install --quiet --python "$tools" -r tests/bench/requirements.txt
  install_framework torch
}
