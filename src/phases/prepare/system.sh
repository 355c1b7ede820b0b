# shellcheck shell=bash disable=SC2154
# system.sh TASK...

set_up_kernel() {
    local line key
    # A module that is built in cannot be loaded, so only its effect is tested.
    while read -r line; do
        if [[ $line != \#* ]]; then modprobe -q "$line" 2>/dev/null || true; fi
    done </etc/modules-load.d/keelwright.conf
    while read -r key _ line; do
        if [[ $key == \#* ]]; then continue; fi
        [[ -e /proc/sys/${key//.//} ]] || die "this kernel has no $key: it lacks br_netfilter"
        echo "$line" >"/proc/sys/${key//.//}"
    done </etc/sysctl.d/99-zz-keelwright.conf
}

turn_swap_off() {
    local unit
    make_state_dir
    # Swap also comes from units that no fstab line makes: zram, and partitions found by their type.
    for unit in $(systemctl list-units --type swap --all --plain --no-legend --no-pager | awk '{ print $1 }'); do
        if systemctl mask --quiet -- "$unit"; then printf '%s\n' "$unit" >>"$state_dir/masked"; fi
    done
    if [[ -f /etc/fstab ]]; then
        sed -i --follow-symlinks -E 's/^[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap[[:space:]]/#keelwright# &/' /etc/fstab
    fi
    swapoff -a
    [[ $(wc -l </proc/swaps) -le 1 ]] || die 'swap is still on after swapoff -a'
}

relax_selinux() {
    if grep -qsx 1 /sys/fs/selinux/enforce; then setenforce 0; fi
    if grep -qsx SELINUX=enforcing /etc/selinux/config; then
        own /etc/selinux/config
        sed -i --follow-symlinks 's/^SELINUX=enforcing$/SELINUX=permissive/' /etc/selinux/config
    fi
}

for task in "$@"; do
    case $task in
    kernel) set_up_kernel ;;
    swap) turn_swap_off ;;
    selinux) relax_selinux ;;
    # Rereading the configuration drops no connection, as a restart could.
    network-manager) systemctl reload NetworkManager ;;
    esac
done
