#!/usr/bin/env bash
# Builds .venv from requirements.txt, and installs the system packages that turn out to be missing.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "setup: $*" >&2; exit 2; }

# Takes the package names for apt, then those for dnf.
install_system() {
  local sudo=""
  [ "$(id -u)" = 0 ] || sudo=sudo
  echo "setup: installing system packages"
  if command -v apt-get >/dev/null; then
    $sudo apt-get update -qq || true # one unreachable source need not stop the install
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1 >/dev/null && return
  elif command -v dnf >/dev/null; then
    $sudo dnf install -y -q $2 && return
  fi
  fail "could not install $1 (Debian's names). Ask an administrator for them, or see docs/install.md."
}

find_python() {
  for name in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    "$name" -c 'import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null && echo "$name" && return
  done
  return 1
}

if [ ! -x .venv/bin/pip ]; then
  find_python >/dev/null || install_system python3-venv python3.12
  python=$(find_python) || fail "Python 3.11 to 3.14 is needed. Install one, or name it: make setup PYTHON=..."
  "$python" -m venv .venv
fi

echo "setup: installing Python packages into .venv (about 7 GB)"
# uv is ten times as fast, but only pip reads pip.conf, where a site's package mirror may be set.
.venv/bin/pip install -q uv && .venv/bin/uv pip install -q --compile-bytecode --python .venv/bin/python -r requirements.txt -e . ||
  .venv/bin/pip install -q -r requirements.txt -e .

if ! .venv/bin/python -c 'import open3d' 2>/dev/null; then
  install_system "libusb-1.0-0 libegl1 libgl1 libgomp1 libidn2-0 libudev1 libx11-6" \
    "libusb1 libglvnd-egl libglvnd-glx libgomp libidn2 systemd-libs libX11"
  .venv/bin/python -c 'import open3d'
fi
