# shellcheck shell=bash disable=SC2154,SC2034
# For scripts that save or restore etcd's snapshots, beside etcdctl.sh.

# Where a snapshot or a copy of the data lies while it is worked on.
scratch=$state_dir/scratch
etcd_tools=/usr/local/bin
# For binaries that the host lacks. Not in the scratch directory, as /var is often mounted noexec.
own_tools=/usr/local/lib/keelwright/etcd

# A static pod's image has the binaries, which also run outside its container.
use_tools_of_running_etcd() {
    local binary
    etcd_process=$(process_of etcd)
    [[ $etcd_process ]] || die 'etcd is not running'
    binary=$(readlink "/proc/$etcd_process/exe")
    etcd_tools=/proc/$etcd_process/root${binary%/*}
}

# etcd_tool NAME ARGUMENT...
etcd_tool() {
    if [[ -x $etcd_tools/$1 ]]; then "$etcd_tools/$1" "${@:2}"; else "$@"; fi
}

# Kubernetes' images of etcd 3.5 have no etcdutl, and the etcdctl of 3.6 no longer does its work.
etcd_utl() {
    if [[ -x $etcd_tools/etcdutl ]] || [[ $(etcd_tool etcdctl version) != *'version: 3.5.'* ]]; then
        [[ -x $etcd_tools/etcdutl ]] || have etcdutl || die "etcd's image has no etcdutl: put the one from its release archive in /usr/local/bin"
        etcd_tool etcdutl "$@"
    else
        etcd_tool etcdctl "$@"
    fi
}

# has_room DIRECTORY BYTES PERCENT: that share of the file system would stay free, or that many gigabytes.
has_room() {
    local size free reserve
    { read -r _ && read -r _ size _ free _; } < <(df -Pk -- "$1")
    ((reserve = size * $3 / 100, reserve = reserve < $3 << 20 ? reserve : $3 << 20, free - $2 / 1024 >= reserve))
}

# need_room DIRECTORY BYTES
need_room() {
    has_room "$1" "$2" 5 || die "$1: No space left on device for $(($2 >> 20)) MB of etcd's data"
}

# The size of the running member's database.
database_size() {
    stat -c %s "/proc/$etcd_process/root$(etcd_setting "$etcd_process" data-dir)/member/snap/db"
}

# own_member ARGUMENT...: etcdctl against the running member.
own_member() {
    local root=/proc/$etcd_process/root login=()
    etcd_client_of "$etcd_process"
    if [[ $etcd_ca ]]; then login=(--cacert "$root$etcd_ca" --cert "$root$etcd_cert" --key "$root$etcd_key"); fi
    etcd_tool etcdctl --dial-timeout "$(scaled 2)s" --endpoints "${etcd_url:-127.0.0.1:2379}" "${login[@]}" "$@"
}

# save_snapshot FILE: etcdctl gives the file its name only once it is whole.
save_snapshot() {
    own_member snapshot save --command-timeout "$(scaled 10)m" "$1" >&2
}

# A member that has fallen behind would give old data, and answers this read only once it has caught up.
await_current_data() {
    own_member get /registry/health --command-timeout "$(scaled 10)s" >/dev/null
}

# with_scratch_etcd DATA_DIR FUNCTION: calls it beside an etcd on that data, in a network and a process tree of their own.
with_scratch_etcd() {
    # shellcheck disable=SC2016
    unshare --net --pid --fork --kill-child bash -euc "$(declare -f await die etcd_tool "$2"; declare -p etcd_tools scratch timeout_scale)"'
        ip link set lo up
        etcd_tool etcd --data-dir "$0" --force-new-cluster --quota-backend-bytes -1 >"$scratch/etcd.log" 2>&1 &
        is_up() {
            kill -0 $! 2>/dev/null || die "$(tail -n 5 "$scratch/etcd.log")"
            etcd_tool etcdctl get /registry/health --command-timeout 1s >/dev/null 2>&1
        }
        await 300 is_up || die "the scratch etcd does not answer: $(tail -n 5 "$scratch/etcd.log")"
        "$1"' "$1" "$2"
}

new_scratch() {
    make_state_dir
    rm -rf "$scratch"
    install -d -m 700 "$scratch"
}
