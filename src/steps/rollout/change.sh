# shellcheck shell=bash disable=SC2154
# change.sh KIND apply|undo|keep 'TASK...' ARGUMENT: one host's part in a rollout.
#
# `apply` puts the staged files in place and calls the kind's `start`; if that fails, it rolls back.
# The old files stay until `keep` or `undo`, also across a power cut, and so does the list of tasks, which
# tells the next run that the change is unfinished. A kind may also define `take_note`, which runs before
# any file changes, `start_again` for after a rollback, and `finish` for a change that is kept.
kind=$1 verb=$2
read -ra tasks <<<"$3"
# shellcheck disable=SC2034
argument=$4
dir=$state_dir/changes/$kind
staged=$dir.staged
changed=()

has_task() {
    [[ " ${tasks[*]} " == *" $1 "* ]]
}

# has_changed PATH: putting files in place, or back, has just altered it.
has_changed() {
    [[ " ${changed[*]} " == *" $1 "* ]]
}

if_defined() {
    if declare -F "$1" >/dev/null; then "$1"; fi
}

# remember PATH: call before changing a file. The oldest copy stays, as that is the last one known to work.
remember() {
    if grep -qsxF -- "$1" "$dir/remembered"; then return; fi
    if [[ -e $1 ]]; then
        mkdir -p "$dir/before${1%/*}"
        cp -pL -- "$1" "$dir/before$1"
        flush "$dir/before$1"
    fi
    printf '%s\n' "$1" >>"$dir/remembered"
    flush "$dir/remembered"
}

# replace FROM PATH: copies with its mode and time, whole or not at all. Without FROM, removes PATH.
replace() {
    local part="${2%/*}/.${2##*/}.part"
    if cmp -s -- "$1" "$2" || [[ ! -e $1 && ! -e $2 ]]; then return; fi
    changed+=("$2")
    if [[ ! -e $1 ]]; then
        rm -f -- "$2"
        return
    fi
    cp -p -- "$1" "$part"
    flush "$part"
    mv -f -- "$part" "$2"
    if have restorecon; then restorecon "$2" || true; fi
}

apply() {
    local mode path
    if_defined take_note
    while read -r mode path; do
        remember "$path"
        cmp -s -- "$staged$path" "$path" || changed+=("$path")
        if [[ $mode == absent ]]; then rm -f -- "$path"; else place "$path" "$mode" <"$staged$path"; fi
    done <"$staged/list"
    systemctl daemon-reload
    start
}

undo() {
    local path
    if_defined take_note
    while read -r path; do replace "$dir/before$path" "$path"; done <"$dir/remembered"
    systemctl daemon-reload
    if declare -F start_again >/dev/null; then start_again; else start; fi
    forget
}

forget() {
    rm -f "$dir/tasks"
    rm -rf "$dir"
}

# Sets `status`. As the condition of an `if`, the function would run with `set -e` off.
attempt() {
    set +e
    (
        set -e
        "$1"
    )
    status=$?
    set -e
}

case $verb in
apply)
    trap 'rm -rf "$staged"' EXIT
    [[ -e $dir/tasks ]] || rm -rf "$dir"
    mkdir -p "$dir"
    touch "$dir/remembered" "$staged/list"
    printf '%s\n' "${tasks[*]}" >"$dir/tasks.part"
    flush "$dir/tasks.part"
    mv -f "$dir/tasks.part" "$dir/tasks"
    attempt apply
    ((status == 0)) && exit
    # The log may be on the disk that has just filled up.
    echo 'rolling back' || true
    attempt undo
    exit $((status == 0 ? 10 : 11))
    ;;
undo) undo ;;
keep)
    if_defined finish
    forget
    ;;
esac
