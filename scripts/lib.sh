# shellcheck shell=bash
# What the scripts share. Source it; it changes no directory.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/build/venv
# shellcheck disable=SC2034 # for the scripts that source this
cache=${XDG_CACHE_HOME:-$HOME/.cache}/execd
export PYTHONDONTWRITEBYTECODE=1

say() {
    printf '== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Runs a command and shows its output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    if ((status)); then
        printf '%s\n' "$output" >&2
    fi
    return "$status"
}

# build_in DIR [CONFIGURE FLAGS...]: leaves DIR/execd. DIR is build or a folder in it.
build_in() {
    local dir=$1
    shift
    if [[ ! -f $root/configure || ! -f $root/Makefile.in ]]; then
        say "generating configure"
        (cd "$root" && quietly autoreconf -i)
    fi
    if [[ -f $root/config.status ]]; then
        say "cleaning the build in the source folder: autotools cannot have both kinds"
        quietly make -C "$root" distclean
    fi
    mkdir -p "$dir"
    # Configure again when cmocka has been installed since, too.
    local flags
    flags="$root $* $(pkg-config --modversion cmocka 2>/dev/null || true)"
    if [[ ! -f $dir/Makefile || ! -f $dir/.flags || $(<"$dir/.flags") != "$flags" ]]; then
        say "configuring ${dir#"$root"/}"
        # A relative path, since configure refuses one with spaces.
        local up=..
        [[ $dir == "$root/build" ]] || up=../..
        (cd "$dir" && quietly "$up/configure" "$@" && quietly make clean)
        printf '%s\n' "$flags" >"$dir/.flags"
    fi
    make -C "$dir" --no-print-directory -s -j"$(nproc)" >&2
}

# Leaves build/node/node_modules with the pinned packages.
make_node_modules() {
    local pins=$root/test/sdk/js folder=$root/build/node
    cmp -s "$pins/package-lock.json" "$folder/installed.json" && return
    say "installing npm packages into build/node"
    node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
        die "the JavaScript SDK needs Node.js 20 or later"
    mkdir -p "$folder"
    cp "$pins"/package{,-lock}.json "$folder"
    (cd "$folder" && quietly npm ci --ignore-scripts --no-audit --no-fund)
    cp "$pins/package-lock.json" "$folder/installed.json"
}

# Leaves $venv with the pinned packages.
make_venv() {
    local pins=$root/test/requirements.txt
    if ! cmp -s "$pins" "$venv/requirements.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
        say "installing Python packages into build/venv"
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            die "the tests need Python 3.11 or later"
        python3 -m venv --clear "$venv"
        quietly "$venv/bin/python" -m pip install -r "$pins"
        cp "$pins" "$venv/requirements.txt"
    fi
}
