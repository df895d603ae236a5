# shellcheck shell=bash
# Debian and Ubuntu packages. A probe, not the package database, decides what is missing, so that a
# machine with no network can supply the files through CPATH, LIBRARY_PATH and PKG_CONFIG_PATH.

# shellcheck source=tools/scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Group, package, and a command that succeeds when the package is not needed.
package_table='
base     g++                 has_compiler
base     pkg-config          has_program pkg-config
base     python3             has_program python3
venv     python3-venv        python3 -m ensurepip --version
product  libfmt-dev          has_header fmt/format.h
product  libcli11-dev        has_header CLI/CLI.hpp
product  nlohmann-json3-dev  has_header nlohmann/json.hpp
product  libprotozero-dev    has_header protozero/pbf_reader.hpp
product  libhiredis-dev      has_archive libhiredis.a hiredis/hiredis.h
product  libssl-dev          has_archive libssl.a openssl/ssl.h
product  libunwind-dev       has_header libunwind.h
product  libdw-dev           has_header elfutils/libdwfl.h
product  libelf-dev          has_header libelf.h
product  libarchive-dev      has_header archive.h
product  zlib1g-dev          has_archive libz.a zlib.h
test     libgtest-dev        has_module gtest gtest/gtest.h
test     libgmock-dev        has_module gmock gmock/gmock.h
test     librapidcheck-dev   has_archive librapidcheck.a rapidcheck.h
test     libbenchmark-dev    has_module benchmark benchmark/benchmark.h
cluster  redis-server        has_program redis-server
cluster  zstd                has_program zstd
cluster  jq                  has_program jq
cluster  openssl             has_program openssl
cluster  iproute2            has_program ip
cluster  libfaketime         has_archive faketime/libfaketime.so.1
peers    python3-torch       has_python_module torch
peers    python3-mpi4py      has_python_module mpi4py
peers    openmpi-bin         has_program mpirun.openmpi
peers    libopenmpi-dev      has_module ompi-c openmpi/mpi.h
peers    mpich               has_program mpirun.mpich
peers    libmpich-dev        has_module mpich mpich/mpi.h
browser  chromium            has_browser
clang    clang-19            has_program clang++-19
clang    libclang-rt-19-dev  sanitizer_runtime
clang    llvm-19             has_program llvm-symbolizer-19
aarch64  g++-aarch64-linux-gnu  has_program aarch64-linux-gnu-g++
aarch64  qemu-user           has_program qemu-aarch64
lint     git                 has_program git
'

# CXX may be several words, such as "ccache g++".
read -ra compiler <<<"${CXX:-g++}"

has_program() { command -v "$1"; }

has_compiler() { has_header span -std=c++20; }

# has_header HEADER [FLAG...]
has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${compiler[@]}" "${@:2}" -x c++ -E -
}

# header_path HEADER: where the compiler finds it; empty if it does not. No reader may stop early here, because the
# compiler fails when its pipe is closed.
header_path() {
  local rule
  rule=$(echo "#include <$1>" | "${compiler[@]}" -x c++ -M -MG - 2>/dev/null) || return 0
  if [[ $rule =~ [[:space:]](/[^[:space:]]*/"$1")([[:space:]]|$) ]]; then echo "${BASH_REMATCH[1]}"; fi
}

# has_archive ARCHIVE [HEADER]. The compiler repeats the name of a file that it cannot find.
has_archive() {
  [[ $("${compiler[@]}" -print-file-name="$1") == /* ]] || return
  (($# == 1)) || has_header "$2"
}

# has_module MODULE HEADER: for libraries that Meson looks for through pkg-config first.
has_module() { pkg-config --exists "$1" || has_header "$2"; }

# In the system's own Python, which apt installs for.
has_python_module() { /usr/bin/python3 -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))"; }

has_browser() { has_program chromium || has_program chromium-browser || has_program google-chrome; }

sanitizer_runtime() { realpath --canonicalize-existing "$(clang++-19 "-print-file-name=libclang_rt.asan-$(uname -m).so")"; }

# missing_packages GROUP...
missing_packages() {
  local row
  while read -ra row; do
    if [[ ${#row[@]} -gt 0 && " $* " == *" ${row[0]} "* ]] && ! "${row[@]:2}" </dev/null &>/dev/null; then
      echo "${row[1]}"
    fi
  done <<<"$package_table"
}

# need_packages GROUP... The other groups' probes use the programs of "base", so ask for that one first.
need_packages() {
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} > 0)) || return 0

  has_program apt-get >/dev/null || die "apt-get is absent; install the equivalents of: ${missing[*]}"
  if ((EUID != 0)); then
    has_program sudo >/dev/null || die "sudo is absent; as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "installing ${missing[*]}"
  # One unreachable source fails the update, and the packages may well come from another.
  quietly "${apt[@]}" update || true
  quietly "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" ||
    die "cannot install ${missing[*]}; with no network, supply them through PATH, CPATH and LIBRARY_PATH"

  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]} == 0)) || die "installed, but still not usable: ${missing[*]}"
}
