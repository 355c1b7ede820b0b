# shellcheck shell=bash
# Runs before every script on a host.
set -euo pipefail
umask 022
cd /
# sudo's own path lacks /usr/local on the RHEL family.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
# A proxy from /etc/environment must not come between a node and its cluster.
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY

state_dir=/var/lib/keelwright

die() {
    printf '%s\n' "$*" >&2
    exit 1
}

# scaled SECONDS: a time-out, multiplied by keelwright_timeout_scale.
scaled() {
    echo $(($1 * ${timeout_scale:-1}))
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# process_of NAME: its id, if it runs. An etcd or an API server in an ordinary pod has another network.
process_of() {
    local file command
    for file in $(grep -lsx "${1:0:15}" /proc/[0-9]*/comm || true); do
        # Cut to 15 characters, Calico's kube-controllers has the controller manager's name.
        read -rd '' command 2>/dev/null <"${file%/comm}/cmdline" || continue
        if [[ ${command##*/} == "$1" && ${file%/comm}/ns/net -ef /proc/self/ns/net ]]; then echo "${file//[^0-9]/}" && return; fi
    done
}

# mark_running [after-the-others]: holds a shared lock, on the directory of the run's lease, until the script ends.
mark_running() {
    [[ -d /run/keelwright ]] || return 0
    exec 7</run/keelwright
    if (($#)); then flock --exclusive 7; fi
    flock --shared 7
}

make_state_dir() {
    [[ -d $state_dir ]] || install -d -m 700 "$state_dir"
}

# lift_start_limit UNIT: systemd refuses to start a unit that has just been started five times.
lift_start_limit() {
    systemctl reset-failed "$1" 2>/dev/null || true
}

# flush FILE...: puts the files on disk. The `sync` of uutils would flush every file system.
flush() {
    local file
    for file; do dd if=/dev/null of="$file" conv=notrunc,fsync status=none; done
}

# own PATH: call before writing a file, so that `reset` can remove it or put the original back.
own() {
    make_state_dir
    if [[ -s $state_dir/owned && $'\n'$(<"$state_dir/owned")$'\n' == *$'\n'"$1"$'\n'* ]]; then return; fi
    if [[ -e $1 || -L $1 ]]; then
        mkdir -p "$state_dir/originals${1%/*}"
        cp -a -- "$1" "$state_dir/originals$1"
    fi
    printf '%s\n' "$1" >>"$state_dir/owned"
}

# place PATH MODE: writes standard input to a file of ours, whole or not at all.
# The temporary name begins with a dot so that kubelet never reads it as a manifest.
place() {
    local part="${1%/*}/.${1##*/}.part"
    mkdir -p "${1%/*}"
    (umask 077 && cat >"$part")
    chmod "$2" "$part"
    flush "$part"
    own "$1"
    # Any other content is an edit by hand. An earlier release kept no such list, and a rollback may bring its file back.
    if [[ -f $1 ]] && ! grep -qsF -- " $1" "$state_dir/placed"; then
        printf '%s %s\n' "$(sha256sum <"$1" | cut -d ' ' -f 1)" "$1" >>"$state_dir/placed"
    fi
    printf '%s %s\n' "$(sha256sum <"$part" | cut -d ' ' -f 1)" "$1" >>"$state_dir/placed"
    flush "$state_dir/placed"
    mv -f "$part" "$1"
    if have restorecon; then restorecon "$1" || true; fi
}

# await SECONDS COMMAND...: succeeds as soon as the command does. The limit is scaled.
await() {
    local began=$SECONDS until=$((SECONDS + $1 * ${timeout_scale:-1})) pause=0.05
    shift
    until "$@"; do
        ((SECONDS < until)) || return 1
        sleep "$pause"
        # Looking takes CPU from what is awaited.
        if ((SECONDS - began < 4)); then pause=0.25; else pause=1; fi
    done
}
