# shellcheck shell=bash disable=SC2154
# Hands over what this host holds, and reboots it. Ends with 12 if the host stays up.
# Left to the shutdown, the network may go before the VIP is given up and etcd has named another leader.
stopped=()

stop_unit() {
    systemctl is-active --quiet "$1" || return 0
    systemctl stop "$1"
    stopped+=("$1")
}

carry_on() {
    rm -f "$state_dir/lock-before-reboot"
    ((${#stopped[@]} == 0)) || systemctl start --no-block "${stopped[@]}"
    exit 12
}

trap carry_on ERR
set -E
cp /run/keelwright/lock "$state_dir/lock-before-reboot"
flush "$state_dir/lock-before-reboot"
if [[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]]; then
    # It would start again what we end.
    stop_unit kubelet
    # HAProxy's clients then hear that their connections are closed.
    if systemctl is-active --quiet keelwright-keepalived; then stop_unit keelwright-haproxy; fi
    stop_unit keelwright-keepalived
    end_control_plane
fi
stop_unit etcd
echo rebooting
systemctl reboot
