# shellcheck shell=bash
# For wipe.sh: takes away the devices, routes and rules of Kubernetes and its pod network. The host's own
# rules and policies stay, and SSH with them.

calico_root=/run/keelwright/calico-node

# tool NAME ARGUMENT...: Calico brings its own ipset and nft, so the host may have neither.
tool() {
    if have "$1"; then "$@"; elif mountpoint -q "$calico_root"; then chroot "$calico_root" "$@"; else return 1; fi
}

# remove_rules FURTHER_PATTERNS: each begins with a bar.
remove_rules() {
    local family rules name chains='(^:|^-A |-[jg] )(KUBE-|CNI-|FLANNEL-|cali-)|--comment "cali:'$1
    if others_use_cni; then
        chains=${chains/CNI-|/}
        echo 'left /var/lib/cni and the CNI- chains (nerdctl or podman uses them)'
    fi
    for family in iptables ip6tables; do
        rules=$("$family-save" 2>/dev/null) || continue
        if grep -qE "$chains" <<<"$rules"; then grep -vE "$chains" <<<"$rules" | "$family-restore"; fi
    done
    while read -r _ family name; do
        if [[ $name =~ ^(kube-proxy|calico(-.*)?|flannel-ipv[46])$ ]]; then tool nft delete table "$family" "$name"; fi
    done < <(tool nft list tables 2>/dev/null)
    while read -r name; do
        if [[ $name =~ ^(KUBE-|cali[46][0-9t]) ]]; then tool ipset destroy "$name" || echo "left the IP set $name"; fi
    done < <(tool ipset list -name 2>/dev/null)
}

# remove_network POD_CIDR KIND:LEFTOVER...: with an empty CIDR, the pod network is somebody else's.
remove_network() {
    local item protocol image rules=''
    ip link delete kube-ipvs0 2>/dev/null || true
    for item in "${@:2}"; do
        case ${item%%:*} in
        device) ip link delete "${item#*:}" 2>/dev/null || true ;;
        file) rm -f "${item#*:}" ;;
        directory) unmount_below "${item#*:}" && empty "${item#*:}" ;;
        rule) rules+="|${item#*:}" ;;
        kept) item=${item#*:} && if [[ -e ${item%% *} ]]; then echo "left $item"; fi ;;
        esac
    done
    if [[ -n $1 ]]; then
        ip address flush dev tunl0 to "$1" 2>/dev/null || true
        # The operator's own BIRD marks its routes alike.
        for protocol in bird 80; do ip route flush root "$1" proto "$protocol" 2>/dev/null || true; done
        image=$(ctr -n k8s.io images ls -q 2>/dev/null | grep -m 1 'calico/node:' || true)
    fi
    if [[ -n ${image:-} ]]; then
        mkdir -p "$calico_root"
        ctr -n k8s.io images mount "$image" "$calico_root" >/dev/null || echo "left Calico's IP sets and nftables, until a reboot"
    fi
    remove_rules "$rules"
    if mountpoint -q "$calico_root"; then ctr -n k8s.io images unmount --rm "$calico_root" >/dev/null; fi
}
