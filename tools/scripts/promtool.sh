# shellcheck shell=bash
# Prometheus's checker, for the tests of `hangtrace metrics`.

# shellcheck source=tools/scripts/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

# unpack_promtool PACKAGE
unpack_promtool() (
  scratch=$(mktemp -d) || exit
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" && apt-get download "$1" && dpkg-deb --extract ./*.deb . &&
    install -D usr/bin/promtool "$deps/bin/promtool"
)

# Older releases have it only in the server's package, and installing that would start a server. So the one
# file is unpacked into .deps/.
need_promtool() {
  has_program promtool >/dev/null && return
  say "unpacking promtool into $deps"
  apt-get update &>/dev/null || true # only root may, and the lists may well be fresh
  unpack_promtool promtool &>/dev/null || quietly unpack_promtool prometheus || die "put promtool on PATH"
}
