# shellcheck shell=bash disable=SC2154
# wipe.sh ETCD_DATA_DIR ours|theirs [MOVING_ADDRESS]...: the second word says whose the pod network is.
# Every part can be done again, and the record of what is ours goes last.
etcd_data=$1 network=$2
shift 2
owned=()
if [[ -s $state_dir/owned ]]; then mapfile -t owned <"$state_dir/owned"; fi

stop_pods
for path in "${owned[@]}"; do
    if [[ $path =~ ^/etc/systemd/system/([^/]+\.(service|timer))$ ]]; then
        systemctl disable --now --quiet "${BASH_REMATCH[1]}" 2>/dev/null || true
    fi
done
systemctl disable --quiet kubelet 2>/dev/null || true
if [[ -n $etcd_data ]]; then set_aside "$etcd_data/member" etcd; fi
forget_pods
forget_kubeadm

for address in "$@"; do
    ip -o addr show to "$address" | while read -r _ device _ network_address _; do
        ip addr delete "$network_address" dev "$device"
    done
done
ip link delete kube-ipvs0 2>/dev/null || true
if [[ $network == ours ]]; then
    for device in cni0 flannel.1 vxlan.calico; do ip link delete "$device" 2>/dev/null || true; done
    ip route flush proto bird 2>/dev/null || true
    ip route flush proto 80 2>/dev/null || true
    rm -f /etc/cni/net.d/{10-calico.conflist,calico-kubeconfig,10-flannel.conflist} /run/flannel/subnet.env
    rm -f /opt/cni/bin/{calico,calico-ipam,flannel}
    empty /var/lib/calico
fi

# Only the chains of Kubernetes and its networks go. The host's own rules and policies stay, and SSH with them.
for tool in iptables ip6tables; do
    have "$tool-save" || continue
    rules=$("$tool-save" 2>/dev/null) || continue
    chains='(^:|^-A |-[jg] )(KUBE-|CNI-|FLANNEL-|cali-)|--comment "cali:'
    if grep -qE "$chains" <<<"$rules"; then grep -vE "$chains" <<<"$rules" | "$tool-restore"; fi
done
if have nft; then
    for family in ip ip6; do nft delete table "$family" kube-proxy 2>/dev/null || true; done
fi

for file in /etc/hosts /etc/cloud/templates/hosts.*.tmpl; do
    if grep -qsx '# BEGIN keelwright' "$file"; then
        rest=$(sed '/^# BEGIN keelwright$/,/^# END keelwright$/d' "$file")
        printf '%s\n' "$rest" >"$file"
    fi
done
if grep -qs '^#keelwright# ' /etc/fstab; then sed -i --follow-symlinks 's/^#keelwright# //' /etc/fstab; fi
if [[ -s $state_dir/masked ]]; then xargs -d '\n' systemctl unmask --quiet -- <"$state_dir/masked"; fi
if [[ -s $state_dir/storage ]]; then
    storage=$(<"$state_dir/storage")
    unmount_below /run/containerd
    unmount_below "$(readlink -f -- "$storage")"
    empty "$storage"
fi

close_firewall
for path in "${owned[@]}"; do
    original=$state_dir/originals$path
    if [[ -e $original || -L $original ]]; then
        mkdir -p "${path%/*}"
        cp -a --remove-destination -- "$original" "$path"
    else
        rm -f -- "$path"
    fi
done
for folder in /etc/kubernetes /etc/keelwright /etc/containerd /etc/ssl/etcd /opt/cni /opt/containerd; do
    find "$folder" -xdev -depth -type d -empty -delete 2>/dev/null || true
done
systemctl daemon-reload
# A runtime that was here before us goes back to work.
if [[ ! -s $state_dir/storage ]] && systemctl cat containerd >/dev/null 2>&1; then
    systemctl enable --now --quiet containerd || true
fi
