# shellcheck shell=bash
# Finds CUDA and NCCL, and installs NVIDIA's wheels under .deps/ where the machine has none.

# shellcheck source=tools/scripts/python.sh
source "$(dirname "${BASH_SOURCE[0]}")/python.sh"

oldest_cuda=12.0
oldest_nccl=2.28

is_cuda() { [[ -f $1/include/cuda.h ]] && at_least "$(version_of "$1/bin/nvcc")" "$oldest_cuda"; }

is_nccl() {
  [[ -f $1/include/nccl.h ]] &&
    at_least "$(awk '/^#define NCCL_(MAJOR|MINOR) / { print $3 }' "$1/include/nccl.h" | paste -sd.)" \
      "$oldest_nccl"
}

# prefix_of PREFIX/FOLDER/FILE, after following links; empty for an empty path.
prefix_of() { [[ -z $1 ]] || dirname "$(dirname "$(realpath "$1")")"; }

# The folder of the NCCL wheel in the user's Python, if any.
installed_nccl_wheel() {
  python3 -c 'import nvidia.nccl as wheel; print(next(iter(wheel.__path__)))' 2>/dev/null || true
}

# install_wheels NAME PACKAGE...
install_wheels() {
  say "installing NVIDIA's wheels into $deps/$1: ${*:2}"
  pip_install --upgrade --no-deps --target "$deps/$1" "${@:2}"
}

# Sets cuda_root to a folder with bin/nvcc and include/cuda.h.
need_cuda() {
  for cuda_root in "${CUDA_HOME:-}" "$(prefix_of "$(command -v nvcc)")" /usr/local/cuda \
    "$deps/cuda/nvidia/cu13"; do
    [[ -n $cuda_root ]] && is_cuda "$cuda_root" && return
  done
  install_wheels cuda nvidia-cuda-nvcc nvidia-cuda-crt nvidia-nvvm nvidia-cuda-runtime nvidia-cuda-cccl
  is_cuda "$cuda_root" || die "the wheels left no working nvcc in $cuda_root"
}

# Sets nccl_root to a folder with include/nccl.h. Call need_cuda first.
need_nccl() {
  for nccl_root in "${NCCL_HOME:-}" "$cuda_root" "$(prefix_of "$(header_path nccl.h)")" \
    "$(installed_nccl_wheel)" "$deps/nccl/nvidia/nccl"; do
    [[ -n $nccl_root ]] && is_nccl "$nccl_root" && return
  done
  install_wheels nccl nvidia-nccl-cu13
  is_nccl "$nccl_root" || die "the wheel left no nccl.h in $nccl_root"
}

# The folder of the libnccl.so.2 that goes with nccl_root; empty if it is left to the loader's own search.
nccl_library_folder() {
  local folder
  for folder in "$nccl_root/lib" "$nccl_root/lib64"; do
    if [[ -e $folder/libnccl.so.2 ]]; then
      echo "$folder"
      return
    fi
  done
}
