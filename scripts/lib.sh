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

# Prints "URI SUITE main": where this machine gets its Debian release from.
debian_source() {
    local found
    # shellcheck disable=SC2016 # apt expands these
    found=$(apt-get indextargets --format '$(REPO_URI) $(RELEASE) main' 'Label: Debian' \
        "Codename: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" 'Component: main')
    [[ -n $found ]] || die "apt knows no Debian archive: this needs Debian, and apt-get update"
    printf '%s\n' "${found%%$'\n'*}"
}

# For the scripts that pack dist/execd: builds it, and sets $version and a scratch folder, $stage.
begin_package() {
    (($# == 0)) || die "it takes no arguments"
    "$root/scripts/build-static"
    version=$("$root/dist/execd" --version)
    version=${version#execd }
    umask 022
    stage=$(mktemp -d)
    trap 'rm -rf "$stage"' EXIT
}

# publish FILE...: moves finished packages to dist.
publish() {
    local file
    for file in "$@"; do
        mv -f "$file" "$root/dist"
        say "dist/${file##*/}"
    done
}

# run_pytest BINARY [PYTEST ARGUMENTS...]
run_pytest() {
    local binary=$1
    shift
    # Many tests mostly wait, so there are more workers than cores.
    (cd "$root/test" && TEST_EXECD=$binary "$venv/bin/python" -m pytest -q -n 4 --dist worksteal "$@")
}
