# shellcheck shell=bash
# A compiler and libraries from conda-forge that need nothing newer than glibc 2.28, kept under .deps/.

# shellcheck source=tools/scripts/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/build.sh"

toolchain=$deps/toolchain
triplet=x86_64-conda-linux-gnu
toolchain_packages=(gxx_linux-64=13.4 sysroot_linux-64=2.28 patchelf
  bzip2=1.0 elfutils=0.194 liblzma=5.8 libopenssl-static=3.5 libunwind=1.8 zlib=1.3 zstd=1.5)

# conda-forge has no static hiredis and no protozero, so these come from this machine, as do the other
# libraries that are only headers. Linking fails if that hiredis needs a newer glibc.
borrow_from_this_machine() {
  local header path
  for header in CLI/CLI.hpp fmt/format.h hiredis/hiredis.h nlohmann/json.hpp protozero/pbf_reader.hpp; do
    path=$(header_path "$header")
    [[ -n $path ]] || die "the compiler cannot find $header"
    ln -sfn "$(dirname "$path")" "$toolchain/include/"
  done
  ln -sf "$(header_path archive.h)" "$(header_path archive_entry.h)" "$toolchain/include/"
  ln -sf "$("${compiler[@]}" -print-file-name=libhiredis.a)" "$toolchain/lib/"
}

need_toolchain() {
  local manager
  [[ -f $toolchain/cross.ini ]] && return
  manager=$(command -v micromamba mamba conda | sed -n 1p) || die "it needs micromamba, mamba or conda"
  say "installing the toolchain into $toolchain"
  quietly "$manager" create --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    "${toolchain_packages[@]}" || exit
  borrow_from_this_machine
  cat >"$toolchain/cross.ini" <<EOF
[binaries]
cpp = [$(has_program ccache >/dev/null && echo "'ccache', ")'$toolchain/bin/$triplet-g++', '-B$toolchain/lib']
ar = '$toolchain/bin/$triplet-ar'
strip = '$toolchain/bin/$triplet-strip'

[built-in options]
cpp_args = ['-isystem', '$toolchain/include']
cpp_link_args = ['-Wl,--build-id']

[properties]
needs_exe_wrapper = false

[host_machine]
system = 'linux'
cpu_family = 'x86_64'
cpu = 'x86_64'
endian = 'little'
EOF
}

# copy_licences FOLDER: those of the libraries that are linked in or shipped.
copy_licences() {
  local name unpacked
  mkdir -p "$1"
  for name in bzip2 elfutils liblzma libunwind openssl libzlib zstd libstdcxx; do
    unpacked=$(python3 -c 'import json, sys; print(json.load(open(sys.argv[1]))["extracted_package_dir"])' \
      "$toolchain/conda-meta/$name"-[0-9]*.json)
    if [[ $name == libstdcxx ]]; then
      cp -r "$toolchain/share/licenses/libstdc++" "$1/"
    else
      cp -rT "$unpacked/info/licenses" "$1/$name"
    fi
  done
  for name in libcli11 libfmt libhiredis libprotozero nlohmann-json3; do
    install -D -m 644 "/usr/share/doc/$name-dev/copyright" "$1/$name/copyright"
  done
}
