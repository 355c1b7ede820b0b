# shellcheck shell=bash disable=SC2154
# cleanup.sh stacked|service ETCD_DATA_DIR: undoes a kubeadm init or join that did not finish.
etcd=$1 etcd_data=$2
kube=/etc/kubernetes

stop_pods
if [[ -d $kube ]]; then
    install -d -m 700 "$backups"
    cp -a "$kube/." "$backups/kubernetes-$(date -u +%Y%m%dT%H%M%S.%3NZ)"
fi
if [[ -n $etcd_data ]]; then set_aside "$etcd_data/member" etcd; fi
forget_pods
rm -f "$kube"/manifests/{kube-apiserver,kube-controller-manager,kube-scheduler,etcd}.yaml "$state_dir/cluster"
rm -f "$kube"/{admin,super-admin,kubelet,bootstrap-kubelet,controller-manager,scheduler}.conf
if [[ -d $kube/pki && $etcd == service ]]; then
    # The client certificate for etcd is not kubeadm's.
    find "$kube/pki/" -xdev -maxdepth 1 -type f ! -name 'apiserver-etcd-client.*' -delete
else
    empty "$kube/pki"
fi
