# shellcheck shell=bash
# What .ci/run, .ci/lint and tests/system/run share: timed steps, and installing tools.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${STEADYD_TEST_CACHE:-$HOME/.cache/steadyd-tests}
export PATH=$cache/venv/bin:$PATH:$cache/micromamba/bin

scratch=$(mktemp -d)
# A script that another one calls adds its steps to the caller's table.
export STEADYD_STEP_TIMES=${STEADYD_STEP_TIMES:-$scratch/times}
background_pids=()

# Runs a command, and notes how long it took.
step() (
    name=${*//"$root/"/}
    name=${name:0:70}
    printf '\n== %s\n' "$name"
    trap '(($? == 0)) || echo "error: this step failed: $name"' EXIT
    TIMEFORMAT="%0R %0U %0S ${name//%/%%}"
    { time "$@" 2>&3 3>&-; } 3>&2 2>>"$STEADYD_STEP_TIMES"
)

# Starts a command in the background. `finish_background` shows its output and status.
background() {
    local log=$scratch/log.${#background_pids[@]}
    : >"$log"
    # A process group of its own, so that all of it can be ended.
    set -m
    "$@" </dev/null >>"$log" 2>&1 &
    set +m
    background_pids+=($!)
}

# Waits for every background command, and fails if one did.
finish_background() {
    local index status=0
    for index in "${!background_pids[@]}"; do
        tail --lines=+1 --follow --sleep-interval=0.2 --pid="${background_pids[index]}" "$scratch/log.$index"
        wait "${background_pids[index]}" || status=1
        unset "background_pids[index]"
    done
    ((status == 0)) || echo "error: a background step failed; see above" >&2
    return "$status"
}

clean_up() {
    local pid
    for pid in "${background_pids[@]}"; do
        kill -- "-$pid" 2>/dev/null || true
    done
    wait
    if [[ -s $scratch/times ]]; then
        printf '\n%7s %7s  %s\n' "wall, s" "CPU, s" step
        local wall user system name
        while read -r wall user system name; do
            printf '%7d %7d  %s\n' "$wall" $((user + system)) "$name"
        done <"$scratch/times"
        printf '%7d %7s  %s\n' "$SECONDS" "" "in all; steps overlap"
    fi
    rm -rf "$scratch"
}
trap clean_up EXIT

require_rust() {
    command -v cargo >/dev/null && return
    echo "error: cargo is not on PATH; install Rust 1.94 or later with rustup" >&2
    exit 2
}

install_debian_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# What the builds and the static checks need.
install_basics() {
    local requirements=$root/tests/system/requirements.txt
    require_rust
    install_debian_packages ca-certificates gcc git libc6-dev python3-venv shellcheck
    cmp -s "$requirements" "$cache/venv/requirements.txt" && return
    [[ -x $cache/venv/bin/pip ]] || python3 -m venv "$cache/venv"
    "$cache/venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$cache/venv/requirements.txt"
}
