# shellcheck shell=bash disable=SC2154
# cleanup.sh stacked|service ETCD_DATA_DIR: undoes a kubeadm init or join that did not finish.
etcd=$1 etcd_data=$2
kube=/etc/kubernetes

stop_pods
if [[ -d $kube ]]; then
    install -d -m 700 "$backups"
    cp -a "$kube/." "$backups/kubernetes-$(date -u +%Y%m%dT%H%M%S.%NZ)"
fi
if [[ -n $etcd_data ]]; then set_aside "$etcd_data"; fi
forget_pods
if [[ $etcd == service ]]; then forget_kubeadm keep-etcd-client; else forget_kubeadm; fi
rm -rf "$state_dir"/{cluster,changes,written}
