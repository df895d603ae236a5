# shellcheck shell=bash
# Configures and builds the project. The user's settings:
#   BUILD_DIR  the folder of the tests' build (default: build/ in the checkout); the other builds go beside it
#   WERROR     "false" lets that build go on after a compiler's warning
#   UNITY      "off" has it compile each source by itself
# Meson uses ccache by itself where it is installed.

# shellcheck source=tools/scripts/nvidia.sh
source "$(dirname "${BASH_SOURCE[0]}")/nvidia.sh"

build_dir=$(realpath --canonicalize-missing "${BUILD_DIR:-$root/build}")

# Scenarios mostly wait for a timeout to pass, so several share a core.
# shellcheck disable=SC2034  # the scripts that source this use it
test_workers=$(($(nproc) < 4 ? 6 : 12))

# need_build_tools GROUP...: the compilers, the build system, and these groups of packages.
need_build_tools() {
  need_packages base
  need_packages "$@"
  need_tool meson 1.1
  need_tool ninja 1.10
  need_cuda
  need_nccl
}

# configure MESON_OPTION... Does nothing if the build folder already has these options.
configure() {
  local options=("-Dtoolkit_root=$cuda_root" "-Dnccl_root=$nccl_root" "$@")
  local stamp=$build_dir/script-options wanted
  wanted=$(printf '%s\n' "$root" "$(command -v meson)" "${options[@]}")
  [[ -f $build_dir/build.ninja && -f $stamp && $(<"$stamp") == "$wanted" ]] && return

  rm -f "$stamp"
  if [[ -f $build_dir/meson-private/coredata.dat ]]; then options+=(--reconfigure); fi
  quietly meson setup "${options[@]}" "$build_dir" "$root" || exit
  echo "$wanted" >"$stamp"
}

# The build that the tests and the linters share.
configure_for_tests() {
  need_paddle
  configure -Dtests=true -Db_ndebug=false "-Dwerror=${WERROR:-true}" "-Dunity=${UNITY:-on}"
}

# configure_for_users [MESON_OPTION...]: the build that is installed, shown and measured. It moves build_dir.
configure_for_users() {
  build_dir=$build_dir-release
  configure -Db_ndebug=true "${@:--Dtests=false}"
}

# build TARGET...: "all", or paths inside the build folder.
build() {
  say "building in $build_dir"
  quietly ninja -C "$build_dir" "$@" || exit
}
