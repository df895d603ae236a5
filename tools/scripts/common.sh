# shellcheck shell=bash
# Paths and messages for every script. Sourcing this file changes nothing on disk.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
deps=$root/.deps

# Progress goes to standard error, so that standard output holds results only.
say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# `set -e` would end a script in silence. A subshell's failure is left to the command that started it.
report_failure() { if ((BASH_SUBSHELL == 0)); then say "${BASH_SOURCE[1]##*/}:${BASH_LINENO[0]}: status $1 from: $2"; fi; }
set -o errtrace
trap 'report_failure $? "$BASH_COMMAND"' ERR

# Prints the comment that opens the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

usage_error() {
  say "$@"
  usage >&2
  exit 2
}

# Runs a command and shows its output only if it fails.
quietly() {
  local log
  log=$("$@" 2>&1) && return
  printf '%s\n' "$log" >&2
  say "failed: $*"
  return 1
}

# Runs a command while no other script of this checkout is installing anything.
exclusively() { mkdir -p "$deps" && flock "$deps/lock" "$@"; }

# version_of PROGRAM: the first dotted number that it prints for --version; empty if it does not run.
version_of() { "$1" --version 2>/dev/null | grep -oE '[0-9]+(\.[0-9]+)+' | sed -n 1p || true; }

# at_least VERSION MINIMUM
at_least() { [[ -n $1 ]] && printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }
