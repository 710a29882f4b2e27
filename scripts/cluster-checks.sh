# shellcheck shell=bash
# What the scripts that test Trireme under real launchers share. They source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
script=$(realpath "$0")
TRIREME=$(realpath -m "${TRIREME:-$root/build/release/bin/trireme}")
export TRIREME
if [[ ! -x $TRIREME ]]; then
  echo "$TRIREME is not there: run scripts/build, or set TRIREME to the program" >&2
  exit 2
fi

# shellcheck source=scripts/common.sh
source "$root/scripts/common.sh"

as_root=()
((EUID == 0)) || as_root=(sudo)

# Starts the script again, as root, on a host of the given name that is made of namespaces. It has no network but its
# own loopback, and the kernel ends all its processes when the script ends.
become_host() {
  if (($$ != 1)); then
    exec "${as_root[@]}" env TRIREME="$TRIREME" unshare --net --uts --pid --mount-proc --kill-child "$script"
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

# fails_with STATUS TEXT COMMAND...
fails_with() {
  rm -rf job/run
  timeout 120 "${@:3}" </dev/null >>log 2>&1
  (($? == $1)) && grep -q "$2" log
}

# refuses TEXT COMMAND... holds if the command says the text and exits with 2, with no rank having begun a run.
refuses() { fails_with 2 "$@" && [[ ! -e job/run ]]; }

# within SECONDS COMMAND... holds once the command does.
within() {
  local deadline=$((SECONDS + $1))
  until "${@:2}" 2>/dev/null; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

# A job for faults to hit: it never ends, and its rate does not depend on its length.
# shellcheck disable=SC2034 # the scripts that source this use it
endless=(train.duration=1000000ba schedule.name=constant)

is_training() { grep -q '"step":3,' job/run/metrics.jsonl; }

# rank_process N prints that rank's process id, among this script's own processes.
rank_process() {
  local pid
  for pid in $(pgrep --exact trireme); do
    if grep -sqzxE "(OMPI_COMM_WORLD_RANK|PMI_RANK|PMIX_RANK|RANK|TRIREME_RANK)=$1" "/proc/$pid/environ" && grep -sqzxF "TMPDIR=$work" "/proc/$pid/environ"; then
      echo "$pid"
    fi
  done
}

all_ranks_are_gone() { [[ -z $(rank_process '[0-9]+') ]]; }

signal_rank() { kill "-$1" "$(rank_process "$2")"; }

# suffers TEXT 'FAULT' COMMAND... holds if, after the fault, every rank is gone in time and status.json has the text.
suffers() {
  rm -rf job/run
  timeout 120 "${@:3}" "${endless[@]}" train.stall_timeout=3 </dev/null >>log 2>&1 &
  local command=$! verdict=0
  # shellcheck disable=SC2086 # the fault is a command and its words
  within 60 is_training && $2 && within 18 all_ranks_are_gone && within 3 grep -q "$1" job/run/status.json || verdict=1
  cat job/run/status.json >>log
  within 10 test ! -e "/proc/$command" || kill "$command"
  wait "$command"
  return "$verdict"
}

end_checks() {
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
