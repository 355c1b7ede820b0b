# shellcheck shell=bash disable=SC2154
# Makes the cluster's files ours to remove, and moves aside those that nothing reads any more.
kept=/var/backups/keelwright/before-adoption
shopt -s nullglob

# set_aside FILE PATH: keeps it under the path that it once had.
set_aside() {
    [[ -e $1 || -L $1 ]] || return 0
    install -d -m 700 /var/backups/keelwright "$kept"
    mkdir -p "$kept${2%/*}"
    mv -f -- "$1" "$kept$2"
}

claim() {
    local path
    make_state_dir
    for path; do
        [[ -e $path ]] || continue
        grep -qsxF -- "$path" "$state_dir/owned" || printf '%s\n' "$path" >>"$state_dir/owned"
        set_aside "$state_dir/originals$path" "$path"
    done
}

systemctl disable --now --quiet k8s-certs-renew.timer 2>/dev/null || true
# containerd may serve more than Kubernetes, so a wipe gives it its old files back.
claim /usr/local/bin/kube{adm,let,ctl} /etc/systemd/system/kubelet.service /etc/ssl/etcd/ssl/*.pem \
    /etc/kubernetes/manifests/kube-vip.yaml
for path in /etc/kubernetes/*; do
    if [[ -L $path && $path -ef /etc/kubernetes/pki ]]; then claim "$path"; fi
done
if grep -qsxF /etc/etcd.env "$state_dir/owned"; then
    claim /etc/etcd.env /etc/systemd/system/etcd.service /usr/local/bin/etcd{,ctl,utl}
fi
unread=(/etc/kubernetes/{kubelet.env,kubelet-config.yaml,kubeadm-{config,controlplane,images}.yaml,kubeadm-client.conf,*~})
if [[ $(manifest_flag kube-apiserver encryption-provider-config) == /etc/kubernetes/encryption/config.yaml ]]; then
    unread+=(/etc/kubernetes/pki/secrets_encryption.yaml)
fi
for path in "${unread[@]}"; do set_aside "$path" "$path"; done
