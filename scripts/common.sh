# shellcheck shell=bash
# Set-up that the scripts share. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
build_dir=${TACHO_BUILD_DIR:-build}

say() {
    echo "== $*" >&2
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Prints the packages of the given groups in packages.txt, one a line.
packages_list() {
    local group
    for group; do
        awk -v group="$group" '$1 == group { for (i = 2; i <= NF; i++) print $i }' \
            scripts/packages.txt
    done
}

# Tests start their own servers, so the service that such a package brings must not run.
services_mask() {
    command -v systemctl >/dev/null || return 0
    local package
    for package; do
        case $package in
        redis-server | nginx | postgresql | prometheus | clickhouse-server) ;;
        openssh-server) package=ssh ;;
        lttng-tools) package=lttng-sessiond ;;
        *) continue ;;
        esac
        say "Keeping the $package service off; \`systemctl unmask $package\` undoes that"
        as_root systemctl --quiet mask "$package" || true
        [ "$package" != ssh ] || as_root systemctl --quiet mask ssh.socket || true
    done
}

# Installs what is missing of the given groups. With nothing missing it needs no root.
packages_install() {
    if ! command -v apt-get >/dev/null; then
        say "No apt-get here, so install the like of: $(packages_list "$@" | xargs)"
        return
    fi
    local package missing=() wanted=()
    for package in $(packages_list "$@"); do
        [[ $(dpkg-query -Wf '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    as_root apt-get update -qq
    for package in "${missing[@]}"; do
        if packages_list others peers | grep -Fx -- "$package" >/dev/null &&
            [[ $(LC_ALL=C apt-cache policy "$package") != *"Candidate: "[0-9]* ]]; then
            say "This system has no $package, so what needs it will be skipped"
        else
            wanted+=("$package")
        fi
    done
    ((${#wanted[@]})) || return 0
    say "Installing ${wanted[*]}"
    services_mask "${wanted[@]}"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${wanted[@]}" >/dev/null
}

# Configures the build folder with the given CMake options. An existing one keeps its generator.
build_configure() {
    CMAKE_GENERATOR=Ninja cmake -S . -B "$build_dir" --log-level=WARNING "$@" >/dev/null
}

build_targets() {
    say "Building in $build_dir"
    cmake --build "$build_dir" --parallel "$(nproc)" --target "$@"
}
