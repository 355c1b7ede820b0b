# shellcheck shell=bash
# Functions that take a node apart, for cleanup and for reset.

backups=/var/backups/keelwright

no_tasks() {
    local task tasks
    tasks=$(ctr -n k8s.io tasks ls -q 2>/dev/null) || return 0
    [[ -n $tasks ]] || return 0
    for task in $tasks; do ctr -n k8s.io tasks delete --force "$task" >/dev/null 2>&1 & done
    wait
    return 1
}

# Stops kubelet and every container of Kubernetes'. Other containers are left running.
stop_pods() {
    systemctl stop kubelet 2>/dev/null || true
    have ctr || return 0
    # Containers outlive their daemon, and only it can end them properly.
    systemctl start containerd 2>/dev/null || return 0
    await 60 no_tasks || die 'some containers will not stop'
    ctr -n k8s.io containers ls -q | xargs -r ctr -n k8s.io containers delete >/dev/null 2>&1 || true
    ctr -n k8s.io sandboxes ls 2>/dev/null | awk 'NR > 1 { print $1 }' |
        xargs -r ctr -n k8s.io sandboxes remove --force >/dev/null 2>&1 || true
    # The CRI plugin forgets pods only when it starts again.
    systemctl restart containerd
}

# mounts_below DIR: the mount points strictly inside it, deepest first.
mounts_below() {
    local point
    while read -r _ _ _ _ point _; do
        printf -v point %b "${point//\\/\\0}"
        if [[ $point == "$1"/* ]]; then printf '%s\n' "$point"; fi
    done </proc/self/mountinfo | sort -r
}

unmount_below() {
    local point
    while IFS= read -r point; do
        umount -- "$point" 2>/dev/null || umount --lazy -- "$point" 2>/dev/null || true
    done < <(mounts_below "$1")
}

# empty DIR: deletes what is in it. A volume that is still mounted there holds somebody's data.
empty() {
    local dir mounted
    [[ -d $1 ]] || return 0
    dir=$(readlink -f -- "$1")
    mounted=$(mounts_below "$dir")
    [[ -z $mounted ]] || die "not deleting $1: ${mounted%%$'\n'*} is mounted inside it"
    find "$dir" -xdev -mindepth 1 -delete
}

forget_pods() {
    local kubelet_dir
    if [[ -d /var/lib/kubelet ]]; then
        kubelet_dir=$(readlink -f /var/lib/kubelet)
        unmount_below "$kubelet_dir/pods"
        unmount_below "$kubelet_dir/plugins"
    fi
    for namespace in /run/netns/cni-*; do
        if [[ -e $namespace ]]; then ip netns delete "${namespace##*/}" || true; fi
    done
    empty /var/lib/kubelet
    empty /var/lib/cni
    empty /var/log/pods
    empty /var/log/containers
}

# set_aside PATH NAME: moves it to the backups instead of deleting it.
set_aside() {
    local kept
    [[ -e $1 ]] || return 0
    [[ -z $(mounts_below "$(readlink -f -- "$1")") ]] || die "not moving $1: something is mounted inside it"
    kept=$backups/$2-$(date -u +%Y%m%dT%H%M%S.%3NZ)
    install -d -m 700 "$backups"
    mv -- "$1" "$kept"
    echo "kept $1 as $kept"
}

# Deletes what kubeadm writes under /etc/kubernetes, by name: the operator may keep files there too.
# With `keep-etcd-client`, the API server's certificate for etcd as a service stays.
forget_kubeadm() {
    local kube=/etc/kubernetes
    rm -f "$kube"/manifests/{kube-apiserver,kube-controller-manager,kube-scheduler,etcd}.yaml
    rm -f "$kube"/{admin,super-admin,kubelet,bootstrap-kubelet,controller-manager,scheduler}.conf
    rm -f "$kube"/pki/{ca,apiserver,apiserver-kubelet-client,front-proxy-ca,front-proxy-client}.{crt,key} "$kube"/pki/sa.{key,pub}
    if [[ ${1:-} != keep-etcd-client ]]; then
        rm -f "$kube"/pki/{apiserver-etcd-client,etcd/{ca,server,peer,healthcheck-client}}.{crt,key}
    fi
    empty "$kube/tmp"
}
