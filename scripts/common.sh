# shellcheck shell=bash
# Sourced by every script here. It moves to the repository's root and chooses between conda and the system.

set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."

export TRIREME_CACHE=${TRIREME_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/trireme}

say() { printf '==> %s\n' "$*" >&2; }

# fail PROBLEM FIX
fail() {
  printf 'error: %s\n  fix: %s\n' "$1" "$2" >&2
  exit 2
}

use_conda='use conda-forge, which needs no root: conda env create -f environment.yml && conda activate trireme'

elsewhere='use a container or a machine with Debian 12'
case $(uname -sm) in
  'Linux x86_64' | 'Linux aarch64') ;;
  *) fail "this system is $(uname -sm), and Trireme builds only on Linux for x86_64 and aarch64" "$elsewhere" ;;
esac
libc=$(getconf GNU_LIBC_VERSION 2>/dev/null || true)
[[ $libc == glibc* ]] || fail "this system has no glibc, which Debian's and conda-forge's packages need" "$elsewhere"

# glibc dates a distribution, whatever its name and with no package lists. Debian 12 has 2.36, and Ubuntu 22.04 has 2.35.
require_recent_packages() {
  printf '%s\n' 'glibc 2.36' "$libc" | sort --check=quiet --version-sort ||
    fail "this system, with $libc, is older than Debian 12: Trireme needs GCC 12, CMake 3.25 and libcurl 7.87" "$use_conda"
}

# Installs those of the Debian packages that are missing.
install_packages() {
  command -v apt-get >/dev/null || fail "this system has no apt, and this script installs Debian's packages" "$use_conda"

  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  grep -qx VERSION_CODENAME=bookworm /etc/os-release || say "This is not Debian 12. If the build fails, $use_conda"
  local ask_for_them="have root run 'apt-get install ${missing[*]}'; or $use_conda"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "packages are missing, and there is no sudo to install them" "$ask_for_them"
    as_root=(sudo)
  fi
  say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" true || fail "packages are missing, and sudo was refused" "$ask_for_them"

  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  # The lists may be stale or absent. But one broken third-party source should not stop the install.
  "${apt[@]}" update || say "Some package lists could not be updated; going on with the rest"
  "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" ||
    fail "apt-get could not install the packages" "see its message above; or $use_conda"
}

# Prints the packages of environment.yml that the active environment lacks.
missing_from_conda() {
  local package
  sed -n '/^dependencies:/,$ s/^  - \([a-z0-9_-]*\).*/\1/p' environment.yml | while read -r package; do
    compgen -G "$CONDA_PREFIX/conda-meta/$package-[0-9]*.json" >/dev/null || echo "$package"
  done
}

# Otherwise CMake would mix the environment's libraries and compilers with the system's.
leave_conda() {
  [[ -n ${CONDA_PREFIX:-} ]] || return 0
  local name
  PATH=$(tr : '\n' <<<"$PATH" | awk -v prefix="$CONDA_PREFIX/" 'index($0, prefix) != 1' | paste -sd:)
  for name in CC CXX CFLAGS CPPFLAGS CXXFLAGS LDFLAGS CMAKE_PREFIX_PATH PKG_CONFIG_PATH LD_LIBRARY_PATH; do
    if [[ ${!name:-} == *"$CONDA_PREFIX"* || ${!name:-} == *-conda-* ]]; then unset "$name"; fi
  done
  unset CONDA_PREFIX
}

# One job a core, as long as each has 1 GiB: the largest files need most of that to compile.
job_count() {
  local cores bytes limit
  cores=$(env -u OMP_NUM_THREADS nproc)
  bytes=$(($(awk '/^MemAvailable:/ {print $2}' /proc/meminfo) * 1024))
  # In a container, /proc/meminfo describes the host.
  for limit in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if [[ -r $limit && $(<"$limit") != max ]] && (($(<"$limit") < bytes)); then bytes=$(<"$limit"); fi
  done
  local room=$((bytes >> 30 > 0 ? bytes >> 30 : 1))
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((room < cores ? room : cores))}"
}

# configure PRESET FOLDER [CMAKE ARGUMENT ...]
configure() {
  local preset=$1 folder=$2 cache=$2/CMakeCache.txt
  shift 2
  # CMake never looks again for what it has found, so a cache from another environment or path has to go.
  if [[ -f $cache ]] && ! [[ $(sed -n 's/^CMAKE_MAKE_PROGRAM:[A-Z]*=//p' "$cache") -ef $(command -v ninja) &&
    $(sed -n 's/^CMAKE_HOME_DIRECTORY:[A-Z]*=//p' "$cache") -ef . ]]; then
    say "$folder was configured with other tools or at another path; configuring it afresh"
    set -- --fresh "$@"
  fi
  if [[ -n ${CONDA_PREFIX:-} ]]; then set -- "-DCMAKE_PREFIX_PATH=$CONDA_PREFIX" "$@"; fi
  cmake --preset "$preset" -B "$folder" --log-level=NOTICE "$@" | sed '/^Preset CMake variables/d; /^  [A-Z_]*=/d; /^$/d'
}

if [[ -n ${CONDA_PREFIX:-} ]]; then
  mapfile -t lacking < <(missing_from_conda)
  if ((${#lacking[@]} > 0)); then
    say "Not using the conda environment $CONDA_PREFIX, which lacks ${lacking[*]}"
    leave_conda
  fi
fi
