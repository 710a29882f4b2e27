# shellcheck shell=bash
# What the scripts that test Trireme under real launchers share. They source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TRIREME=$(realpath -m "${TRIREME:-$root/build/release/bin/trireme}")
export TRIREME
if [[ ! -x $TRIREME ]]; then
  echo "$TRIREME is not there: run scripts/build, or set TRIREME to the program" >&2
  exit 2
fi

as_root=()
((EUID == 0)) || as_root=(sudo)

# Installs those of the Debian packages that are missing.
need_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}, which only this script needs"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# Starts the script again, as root, on a host of the given name that is made of namespaces. It has no network but its
# own loopback, and the kernel ends all its processes when the script ends.
become_host() {
  if (($$ != 1)); then
    exec "${as_root[@]}" env TRIREME="$TRIREME" unshare --net --uts --pid --mount-proc --kill-child "$0"
  fi
  trap exit INT TERM # process 1 ignores a signal that it does not trap
  hostname "$1"
  ip link set lo up
}

# Moves to a temporary folder, with a tiny job in job/ and one process's run of it in reference/.
begin_checks() {
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit
  export TMPDIR=$work
  passed=0 failed=0
  python3 "$root/tools/tiny_job.py" write job
  "$TRIREME" train job/job.json output=reference 2>log || { cat log && exit 1; }
}

# check TITLE COMMAND... counts the command's success, and shows the log if it fails.
check() {
  : >log
  if "${@:2}"; then
    echo "ok: $1"
    passed=$((passed + 1))
  else
    echo "FAILED: $1"
    sed 's/^/    /' log
    failed=$((failed + 1))
  fi
}

# trains TEXT COMMAND... holds if the command says the text, and leaves the reference's training in job/run.
trains() {
  rm -rf job/run
  timeout 120 "${@:2}" </dev/null >>log 2>&1 && grep -q "$1" log &&
    python3 "$root/tools/tiny_job.py" compare job/run reference >>log
}

# refuses TEXT COMMAND... holds if the command says the text and exits with 2, with no rank having begun a run.
refuses() {
  rm -rf job/run
  timeout 120 "${@:2}" </dev/null >>log 2>&1
  (($? == 2)) && grep -q "$1" log && [[ ! -e job/run ]]
}

end_checks() {
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
