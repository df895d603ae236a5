# shellcheck shell=bash
# Tools that come as Python packages, kept in a virtual environment under .deps/.

# shellcheck source=tools/scripts/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

venv=$deps/venv
pins=$root/tools/scripts/pins.txt

# Only the tools are linked here: python3 stays the user's own, which may be the one that has PyTorch.
PATH=$deps/bin:$PATH

need_pip() {
  "$venv/bin/python" -m pip --version &>/dev/null && return
  need_packages venv
  quietly exclusively python3 -m venv --clear "$venv" || exit
}

# pip_install ARGUMENT...
pip_install() {
  need_pip
  quietly exclusively "$venv/bin/python" -m pip install --constraint "$pins" "$@" || exit
}

# install_tool PROGRAM PACKAGE. Reinstalling repairs the absolute paths in a checkout that has moved.
install_tool() {
  say "installing $2 into $deps"
  pip_install --force-reinstall "$2"
  mkdir -p "$deps/bin"
  ln -sf "../venv/bin/$1" "$deps/bin/$1"
  hash -r
}

# need_tool PROGRAM MINIMUM_VERSION
need_tool() { at_least "$(version_of "$1")" "$2" || install_tool "$1" "$1"; }

# need_pinned_tool PROGRAM [PACKAGE]. A package's version may add a number to its program's.
need_pinned_tool() {
  local package=${2:-$1}
  [[ $(sed -n "s/^$package==//p" "$pins"). == "$(version_of "$1")".* ]] || install_tool "$1" "$package"
}

# Sets test_python to an interpreter that has what the tests import.
need_pytest() {
  local probe='import sys, pytest, xdist, jsonschema, referencing; sys.exit(pytest.version_tuple < (7,))'
  for test_python in python3 "$venv/bin/python"; do
    "$test_python" -c "$probe" &>/dev/null && return
  done
  say "installing pytest into $deps"
  pip_install pytest pytest-xdist jsonschema
}

# Paddle's CPU wheel, and all that it imports. The tests' device for it is built with its header.
need_paddle() {
  [[ -d $deps/site-packages/paddle ]] && return
  say "installing paddlepaddle into $deps"
  pip_install --upgrade --target "$deps/paddle.part" paddlepaddle setuptools
  mv --no-target-directory "$deps/paddle.part" "$deps/site-packages"
}
