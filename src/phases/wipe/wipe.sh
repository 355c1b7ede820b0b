# shellcheck shell=bash disable=SC2154
# wipe.sh ETCD_DATA_DIR POD_CIDR LEFTOVER...: the second is empty unless the pod network is one that we install.
# Every part can be done again, and the record of what is ours goes last. Prints `left PATH` for what stays.
etcd_data=$1 pod_cidr=$2
owned=()
if [[ -s $state_dir/owned ]]; then mapfile -t owned <"$state_dir/owned"; fi

stop_pods
forget_pods
remove_network "$pod_cidr" "${@:3}"
for path in "${owned[@]}"; do
    if [[ $path =~ ^/etc/systemd/system/([^/]+\.(service|timer))$ ]]; then
        systemctl disable --now --quiet "${BASH_REMATCH[1]}" 2>/dev/null || true
    fi
done
systemctl disable --quiet kubelet 2>/dev/null || true
set_aside "$etcd_data"
forget_kubeadm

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
# `remove` has hidden it from kubelet.
if [[ " ${owned[*]} " == *' /etc/kubernetes/manifests/kube-vip.yaml '* ]]; then rm -f /etc/kubernetes/manifests/.kube-vip.yaml; fi
for path in "${owned[@]}"; do
    original=$state_dir/originals$path
    if [[ -e $original || -L $original ]]; then
        mkdir -p "${path%/*}"
        cp -a --remove-destination -- "$original" "$path"
    else
        rm -f -- "$path"
    fi
done
rm -rf /usr/local/lib/keelwright/{staged,etcd,helm}
for folder in /usr/local/lib/keelwright /etc/kubernetes /etc/keelwright /etc/containerd /etc/ssl/etcd /opt/cni /opt/containerd; do
    find "$folder" -xdev -depth -type d -empty -delete 2>/dev/null || true
done
# On Kubespray's nodes this is a link, and kubeadm cannot join through one that leads nowhere.
if [[ -L /etc/kubernetes/pki && ! -e /etc/kubernetes/pki ]]; then rm /etc/kubernetes/pki; fi
rmdir /etc/kubernetes 2>/dev/null || true
systemctl daemon-reload
# A runtime that was here before us goes back to work.
if [[ ! -s $state_dir/storage ]] && systemctl cat containerd >/dev/null 2>&1; then
    systemctl enable --now --quiet containerd || true
fi
find /etc/kubernetes /etc/ssl/etcd /etc/etcd.env /etc/calico /etc/systemd/system/kubelet.service \
    /usr/local/bin/{kubeadm,kubelet} -xdev -type f -printf 'left %p\n' 2>/dev/null || true
