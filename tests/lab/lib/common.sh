# shellcheck shell=bash
# shellcheck disable=SC2034  # The other files of the lab read these.
# Names, addresses and small helpers that every part of the lab uses.

set -euo pipefail
shopt -s inherit_errexit nullglob

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CHECKOUT=${SOURCE%/tests/lab}

LAB_NAME=${KEELWRIGHT_LAB:-default}
LABS=${KEELWRIGHT_LAB_STATE:-/var/lib/keelwright-lab}
LAB=$LABS/$LAB_NAME
CACHE=${KEELWRIGHT_LAB_CACHE:-/var/cache/keelwright-lab}

NET=10.77.0
JUMP=$NET.1
VIP=$NET.100
POD_NET=10.244
DOMAIN=lab.test
MIRROR=$JUMP:8080
REGISTRY=$JUMP:5000
LOGIN=ops

# Hosts share this machine's kernel, so they lose the rights that would reach beyond their namespaces.
HOST_CAPABILITIES=-sys_time,-sys_module,-sys_boot,-sys_rawio,-syslog,-wake_alarm
HOST_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

say() { printf 'lab: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

usage_error() {
  say "$* (see: lab help)"
  exit 2
}

# wait_until SECONDS WHAT COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1)) what=$2
  shift 2
  until "$@"; do
    ((SECONDS < deadline)) || die "gave up waiting for $what"
    sleep 0.05
  done
}

# Waits for every given job, and fails if any of them did.
wait_for_jobs() {
  local job status=0
  for job; do wait "$job" || status=1; done
  return "$status"
}

sha256() { sha256sum "$@" | cut -d' ' -f1; }

# Prints the last part of a host's address.
host_number() {
  local n=${1##*[a-z]}
  case $1 in
    cp*) echo $((10 + n)) ;;
    # Fifty workers fit below the spares; a larger fleet carries on above the VIP.
    w*) echo $((n <= 50 ? 20 + n : 50 + n)) ;;
    spare*) echo $((70 + n)) ;;
  esac
}

host_mac() { printf '02:00:0a:4d:00:%02x\n' "$(host_number "$1")"; }

# Starts a command in the background, free of the caller's terminal, pipes and locks.
# detach LOG COMMAND...
detach() (
  local log=$1 descriptor
  shift
  for descriptor in "/proc/$BASHPID/fd"/*; do
    descriptor=${descriptor##*/}
    if ((descriptor > 2)); then exec {descriptor}>&-; fi
  done
  exec setsid --fork "$@" </dev/null >>"$log" 2>&1
)
