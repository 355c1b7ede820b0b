# shellcheck shell=bash
# set_aside.sh DATA_DIR: stops the member and moves its data aside, unless a cluster was ever stored there.
found=0
grep -rqaF /registry/configmaps/kube-system/kubeadm-config "$1/member" || found=$?
((found == 1)) || [[ ! -d $1/member ]] || die "$1 holds a Kubernetes cluster's data, so it stays"
systemctl stop etcd 2>/dev/null || true
set_aside "$1"
