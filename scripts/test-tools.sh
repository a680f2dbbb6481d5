#!/bin/sh
# Puts the programs that the tests need into VENV/tools/bin, where they are not on PATH already.
# Needs no root and starts no service. It never fails: a test whose program is missing skips, and says so.
#
#   scripts/test-tools.sh [VENV]
set -u
venv=${1:-"$(dirname "$0")/../.venv"}
mkdir -p "$venv/tools/bin" || exit 0
tools=$(cd "$venv/tools" && pwd)
log=$tools/install.log
PATH=$tools/bin:$PATH

have() { command -v "$1" >/dev/null 2>&1; }

# from_conda PROGRAM: conda-forge's package of that name.
from_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    rm -rf "${tools:?}/$1"
    "$conda" create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge "$1" || return 1
    ln -sf "../$1/bin/$1" "$tools/bin/$1"
}

# from_debian PROGRAM PACKAGE...: unpacked, not installed, with package lists of its own.
from_debian() {
    have apt-get || return 1
    program=$1 root=$tools/debian
    shift
    mkdir -p "$root/lists/partial" "$root/debs"
    apt="apt-get -qq -o Dir::State::Lists=$root/lists -o Dir::Cache=$root -o APT::Sandbox::User=$(id -un)"
    [ -n "${updated:-}" ] || { $apt update && updated=yes; }
    for package in "$@"; do
        (cd "$root/debs" && $apt download "$package" && dpkg -x "$package"_*.deb "$root")
    done
    [ -x "$root/usr/bin/$program" ] || return 1
    rm -f "$tools/bin/$program"
    printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
        "$root/usr/lib/$(uname -m)-linux-gnu" "$root/usr/bin/$program" >"$tools/bin/$program"
    chmod +x "$tools/bin/$program"
    "$tools/bin/$program" --version || ! rm "$tools/bin/$program"
}

from_docker() {
    docker compose version || return 1
    printf '#!/bin/sh\nexec docker compose "$@"\n' >"$tools/bin/docker-compose" && chmod +x "$tools/bin/docker-compose"
}

fetch() {
    case $1 in
    redis-server) from_conda "$1" || from_debian "$1" redis-server redis-tools libjemalloc2 liblzf1 libatomic1 ;;
    prometheus) from_debian "$1" prometheus || from_conda "$1" ;;
    promtool) from_debian "$1" || from_debian "$1" prometheus promtool ;;
    docker-compose) from_docker || from_conda "$1" ;;
    *) from_conda "$1" ;;
    esac
}

for wanted in redis-server valkey-server prometheus promtool docker-compose kustomize; do
    have "$wanted" || fetch "$wanted" >>"$log" 2>&1 ||
        echo "Could not install $wanted (see $log). The tests that need it will skip." >&2
done
rm -rf "$tools/debian/debs" "$tools/debian/lists" "$tools"/debian/*.bin
exit 0
