#!/usr/bin/env bash
# Builds .venv from requirements.txt, and gets the Python and the system packages that turn out to be missing.
# With the argument `browser`, it only gets the browser in which the pages are tested.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
version=$(<.python-version)
tools=$root/.tools # a Python that had to be fetched, and the uv that fetched it

fail() { echo "setup: $*" >&2; exit 2; }

# Takes the package names for apt, then those for dnf.
install_system() {
  local sudo=""
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "setup: installing $1"
  if command -v apt-get >/dev/null; then
    $sudo apt-get update -qq || true # one unreachable source need not stop the install
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1 >/dev/null && return
  elif command -v dnf >/dev/null; then
    $sudo dnf install -y -q $2 && return
  fi
  fail "could not install $1 (Debian's names). Ask an administrator for them, or see docs/install.md."
}

# The right version, with the GIL, and with what it takes to make an environment and to compile an extension.
suits() {
  "$1" -c "
import ensurepip, os, sys, sysconfig
headers = os.path.exists(sysconfig.get_path('include') + '/Python.h')
sys.exit(sysconfig.get_config_var('LDVERSION') != '$version' or not headers)" 2>/dev/null
}

find_python() {
  for name in "python$version" python3 "$tools"/*/bin/python3 "$(uv python find --system "$version" 2>/dev/null)"; do
    suits "$name" && echo "$name" && return
  done
  return 1
}

fetch_python() {
  echo "setup: fetching Python $version into .tools"
  for conda in micromamba mamba conda; do
    command -v $conda >/dev/null &&
      $conda create -qy -p "$tools/conda" --override-channels -c conda-forge "python=$version" python-gil && return
  done
  # Outside this folder, because here pyenv's python3 is the version that is missing.
  command -v uv >/dev/null || (cd / && python3 -m pip install -q --upgrade --target "$tools/uv" uv) ||
    (cd / && python3 -m venv "$tools/uv" && "$tools/uv/bin/pip" install -q uv)
  PATH=$PATH:$tools/uv/bin uv python install -q --no-bin --install-dir "$tools" "$version"
}

if [ "${1:-}" = browser ]; then
  command -v "${CHROMIUM:-chromium}" >/dev/null || command -v google-chrome >/dev/null ||
    install_system chromium chromium
  exit
fi

if [ -n "${PYTHON:-}" ]; then
  suits "$PYTHON" || fail "PYTHON=$PYTHON is not Python $version with its venv module and headers. Leave it out to have one fetched."
fi
if ! suits .venv/bin/python || [ ! -x .venv/bin/pip ]; then
  python=${PYTHON:-$(find_python)} || { fetch_python && python=$(find_python); } ||
    fail "Python $version is needed, and could not be fetched. Install it, or name it: make setup PYTHON=..."
  [ ! -e .venv ] || echo "setup: rebuilding .venv with Python $version"
  "$python" -m venv --clear .venv
fi

# cloth-simulation-filter has no wheel for this Python.
command -v "${CXX:-g++}" >/dev/null || install_system g++ gcc-c++

echo "setup: installing Python packages into .venv (about 7 GB)"
# uv is ten times as fast, but only pip reads pip.conf, where a site's package mirror may be set.
.venv/bin/pip install -q uv && .venv/bin/uv pip install -q --compile-bytecode --python .venv/bin/python -r requirements.txt -e . ||
  .venv/bin/pip install -q -r requirements.txt -e .
# Otherwise a folder named penet beside a user's script, which Lightning makes for a W&B project, would hide the package.
echo "$root/src" >".venv/lib/python$version/site-packages/penet-source.pth"

if ! .venv/bin/python -c 'import open3d' 2>/dev/null; then
  install_system "libusb-1.0-0 libegl1 libgl1 libgomp1 libidn2-0 libudev1 libx11-6" \
    "libusb1 libglvnd-egl libglvnd-glx libgomp libidn2 systemd-libs libX11"
  .venv/bin/python -c 'import open3d'
fi

# For captions in any script. Everything else works without them.
fc-list :lang=zh 2>/dev/null | grep -q . ||
  (install_system "fontconfig fonts-dejavu-core fonts-unifont" "fontconfig dejavu-sans-fonts unifont-fonts") || true
