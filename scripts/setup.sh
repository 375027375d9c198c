# shellcheck shell=bash
# Sourced by the other scripts: goes to the project's root, and installs and configures for them.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=${VENV:-$PWD/.venv}

say() { printf '==> %s\n' "$*"; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 2
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "there is no sudo here; run this as root"
    sudo "$@"
  fi
}

# One broken repository fails the update, though the others may have everything.
update_package_lists() { as_root apt-get update -qq || true; }

# need_packages PACKAGE...: installs those that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt-get here. Assuming that you have the equivalents of: $*"
    return
  fi
  local package installed missing=()
  # A package that was renamed provides its old name.
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides} \n' |
    sed -n 's/,/ /g; s/^installed//p')
  for package; do
    [[ $installed == *" $package "* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing with apt-get: ${missing[*]}"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}" >/dev/null || die "could not install: ${missing[*]}"
}

# What the library and the command are built with.
need_build_packages() {
  need_packages g++ meson ninja-build pkg-config libfmt-dev libspdlog-dev libmimalloc-dev \
    libcli11-dev nlohmann-json3-dev libprotozero-dev libdw-dev libelf-dev zlib1g-dev libxxhash-dev \
    libutfcpp-dev python3-pip
}

# need_python REQUIREMENTS: makes the virtual environment satisfy that file.
need_python() {
  if ! "$venv/bin/python" -m pip --version &>/dev/null; then
    need_packages python3-venv
    python3 -m venv "$venv" || die "could not make $venv"
  fi
  local pip=("$venv/bin/python" -m pip --disable-pip-version-check install -q -r "$1")
  if ! "${pip[@]}" --no-index &>/dev/null; then
    say "Installing with pip into $venv: $(grep -v '^#' "$1" | xargs)"
    "${pip[@]}" || die "could not install those of $1"
  fi
}

# conda_create OPTION... PACKAGE...: an environment of conda-forge's.
conda_create() {
  command -v micromamba >/dev/null || die 'needs micromamba: see https://mamba.readthedocs.io'
  micromamba create --quiet --yes --override-channels -c conda-forge "$@"
}

# configure FOLDER OPTION...: sets up a build folder, or gives those options to one that exists.
configure() {
  local output
  [[ -f $1/build.ninja ]] && set -- "$@" --reconfigure
  output=$(meson setup "$@" 2>&1) || {
    echo "$output" >&2
    return 1
  }
}

# build_product [-DOPTION=VALUE...]: all that is installed, in build/.
build_product() {
  local option
  for option; do
    [[ $option == -D*=* ]] || die "takes only Meson's options, as in -Dprefix=/opt/tfmon"
  done
  need_build_packages
  say 'Building'
  configure build "$@"
  ninja -C build shim/libtfmon.so report/cli/tfmon report/cli/tfmon.1 hooks/tfmon_hooks.o
}

# The one that this machine uses, or else debootstrap's.
debian_mirror() {
  local mirror
  # shellcheck disable=SC2016 # It is apt that expands this.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n '/^http/p')
  if [[ -z $mirror ]]; then
    need_packages debootstrap >&2
    mirror=$(sed -n 's/^DEF_MIRROR="\(.*\)"/\1/p' /usr/sbin/debootstrap)
  fi
  head -n 1 <<<"$mirror"
}

# Whether scripts/in-root made this system.
is_in_root() { [[ -f /etc/in-root ]]; }
