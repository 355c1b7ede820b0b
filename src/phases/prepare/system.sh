# shellcheck shell=bash disable=SC2154
# system.sh [TASK OPERANDS]...: OPERANDS is one argument, with spaces between its words.

load_modules() {
    local name
    # A module that is built in cannot always be loaded, so only its effect is tested, by the sysctls.
    for name; do modprobe -q -- "$name" 2>/dev/null || true; done
}

set_sysctls() {
    local pair key
    for pair; do
        key=${pair%%=*}
        [[ -e /proc/sys/${key//.//} || $key != net.bridge.* ]] || die "this kernel has no $key: it lacks br_netfilter"
        echo "${pair#*=}" >"/proc/sys/${key//.//}" || die "cannot set the sysctl $pair"
    done
}

set_sysctls_of() {
    local key value
    while read -r key _ value; do
        if [[ $key != \#* ]]; then set_sysctls "$key=$value"; fi
    done <"$1"
}

turn_swap_off() {
    local unit
    make_state_dir
    # Swap also comes from units that no fstab line makes: zram, and partitions found by their type.
    while read -r unit _; do
        if systemctl mask --quiet -- "$unit" 2>/dev/null; then printf '%s\n' "$unit" >>"$state_dir/masked"; fi
    done < <(systemctl list-units --type swap --all --plain --no-legend --no-pager)
    if [[ -f /etc/fstab ]]; then
        sed -i --follow-symlinks -E 's/^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)/#keelwright# &/' /etc/fstab
    fi
    swapoff -a
    [[ $(wc -l </proc/swaps) -le 1 ]] || die 'swap is still on after swapoff -a'
}

relax_selinux() {
    local enforcing='^[[:space:]]*SELINUX="?enforcing"?[[:space:]]*$'
    if grep -qsx 1 /sys/fs/selinux/enforce; then setenforce 0; fi
    if grep -qsE "$enforcing" /etc/selinux/config; then
        own /etc/selinux/config
        sed -i --follow-symlinks -E "s/$enforcing/SELINUX=permissive/" /etc/selinux/config
    fi
}

while (($#)); do
    read -ra operands <<<"$2"
    case $1 in
    modules) load_modules "${operands[@]}" ;;
    sysctls) set_sysctls "${operands[@]}" ;;
    sysctl-file) set_sysctls_of "$2" ;;
    swap) turn_swap_off ;;
    selinux) relax_selinux ;;
    # Rereading the configuration drops no connection, as a restart could.
    network-manager) systemctl reload NetworkManager ;;
    esac
    shift 2
done
