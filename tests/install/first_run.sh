#!/bin/bash
# Follows the README as a new user would. It installs tfmon, so it is for scripts/in-root alone.
# Usage: tests/install/first_run.sh [-DOPTION=VALUE...]
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

is_in_root || die 'run this through scripts/in-root'
! command -v c++ || die 'this root is not new'

# expect PATTERN FILE
expect() { grep -q "$1" "$2" || die "no '$1' in: $(cat "$2")"; }

results=$(mktemp -d)
scripts/demo "$@" | tee "$results/demo"
expect 'It loaded 1 model, built 1 interpreter and ran 20 invokes' "$results/demo"
scripts/install

infer=("$venv/bin/python" "$PWD/tests/models/infer.py" "$PWD/tests/models/dynamic_where.tflite")
cd "$results"
LD_PRELOAD=libtfmon.so "${infer[@]}"
expect UNIQUE python.*.log
tfmon run -- "${infer[@]}" 2>summary
expect 'and ran 20 invokes' summary
