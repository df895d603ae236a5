# shellcheck shell=bash
# Configures and builds the project. The user's settings:
#   BUILD_DIR  the build folder (default: build/ in the checkout)
#   WERROR     "true" makes compiler warnings errors
# Meson uses ccache by itself where it is installed.

# shellcheck source=tools/scripts/nvidia.sh
source "$(dirname "${BASH_SOURCE[0]}")/nvidia.sh"

build_dir=$(realpath --canonicalize-missing "${BUILD_DIR:-$root/build}")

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
  local options=("-Dtoolkit_root=$cuda_root" "-Dnccl_root=$nccl_root" "-Dwerror=${WERROR:-false}" "$@")
  local stamp=$build_dir/script-options wanted
  wanted=$(printf '%s\n' "$root" "$(command -v meson)" "${options[@]}")
  [[ -f $build_dir/build.ninja && -f $stamp && $(<"$stamp") == "$wanted" ]] && return

  rm -f "$stamp"
  if [[ -f $build_dir/meson-private/coredata.dat ]]; then options+=(--reconfigure); fi
  quietly meson setup "${options[@]}" "$build_dir" "$root" || exit
  echo "$wanted" >"$stamp"
}

# build TARGET...: "all", or paths inside the build folder.
build() {
  say "building in $build_dir"
  quietly ninja -C "$build_dir" "$@" || exit
}
