# shellcheck shell=bash
# Functions that take a node apart, for cleanup and for reset.

backups=/var/backups/keelwright

no_tasks() {
    local task tasks
    tasks=$(ctr -n k8s.io tasks ls -q 2>/dev/null) || return 0
    [[ -n $tasks ]] || return 0
    # `--force` alone finds the processes by their devices cgroup, out of which systemd may have moved them on cgroup v1.
    for task in $tasks; do
        {
            timeout "$(scaled 20)" ctr -n k8s.io tasks kill --signal KILL "$task" || true
            timeout "$(scaled 20)" ctr -n k8s.io tasks delete --force "$task"
        } >/dev/null 2>&1 &
    done
    wait
    return 1
}

# Stops kubelet and every container of Kubernetes'. Other containers are left running.
stop_pods() {
    local shim
    systemctl stop kubelet 2>/dev/null || true
    have ctr || return 0
    # Containers outlive their daemon, and only it can end them properly.
    lift_start_limit containerd
    systemctl start containerd 2>/dev/null || return 0
    await 60 no_tasks || die 'some containers will not stop'
    ctr -n k8s.io containers ls -q | xargs -r ctr -n k8s.io containers delete >/dev/null 2>&1 || true
    ctr -n k8s.io sandboxes ls 2>/dev/null | awk 'NR > 1 { print $1 }' |
        xargs -r ctr -n k8s.io sandboxes remove --force >/dev/null 2>&1 || true
    # A shim whose pod was being created or deleted has no task by which to end it.
    for shim in $(grep -lsx containerd-shim /proc/[0-9]*/comm || true); do
        if grep -qszx k8s.io "${shim%/*}/cmdline"; then kill -KILL "${shim//[^0-9]/}" 2>/dev/null || true; fi
    done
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

# nerdctl and podman use the same plugins, state and chains as Kubernetes.
others_use_cni() {
    [[ -n $(find /etc/cni/net.d /var/lib/cni/networks -maxdepth 2 \( -name '*nerdctl*' -o -name '*podman*' \) 2>/dev/null) ]]
}

forget_pods() {
    local kubelet_dir
    if [[ -d /var/lib/kubelet ]]; then
        kubelet_dir=$(readlink -f /var/lib/kubelet)
        unmount_below "$kubelet_dir/pods"
        unmount_below "$kubelet_dir/plugins"
    fi
    for namespace in /run/netns/cni-*; do
        if [[ -e $namespace && -z $(ip netns pids "${namespace##*/}" 2>/dev/null) ]]; then ip netns delete "${namespace##*/}" || true; fi
    done
    empty /var/lib/kubelet
    others_use_cni || empty /var/lib/cni
    empty /var/log/pods
    empty /var/log/containers
}

flush_below() {
    local file
    while IFS= read -r -d '' file; do flush "$file" || return; done < <(find "$1" -type f -print0)
}

# copy_whole FROM TO: across file systems, `mv` may delete what is not yet on disk, or leave half a copy.
copy_whole() {
    cp -al -- "$1/." "$2.part" 2>/dev/null || { rm -rf -- "$2.part" && cp -a -- "$1/." "$2.part"; } || return
    flush_below "$2.part" && mv -- "$2.part" "$2"
}

# keep_copy [ETCD_DATA_DIR]: copies the data of a stopped etcd to the backups, after the keys that go with it.
# Without the CAs no node trusts a restored cluster, and without the encryption key its Secrets are lost.
keep_copy() {
    local data=${1:+$1/member} kept path
    [[ -e $data || -e /etc/kubernetes/pki/ca.key || -e /etc/ssl/etcd/ssl/ca-key.pem ]] || return 0
    [[ ! -e $data || -z $(mounts_below "$(readlink -f -- "$data")") ]] || die "not moving $data: something is mounted inside it"
    kept=$backups/etcd-$(date -u +%Y%m%dT%H%M%S.%NZ)
    install -d -m 700 "$backups" "$kept"
    for path in /etc/kubernetes/{pki,encryption} /etc/ssl/etcd/ssl \
        "$(sed -n 's/^ *- --encryption-provider-config=//p' /etc/kubernetes/manifests/kube-apiserver.yaml 2>/dev/null)"; do
        [[ -e $path && ! -e $kept$path ]] || continue
        mkdir -p "$kept${path%/*}"
        cp -RpH -- "$path" "$kept$path"
    done
    flush_below "$kept"
    if [[ -e $data ]]; then
        copy_whole "$data" "$kept/member" || { rm -rf -- "$kept" && die "$data stays, as it cannot be copied to $backups"; }
        echo "kept $data, with the cluster's keys, in $kept"
    else
        echo "kept the cluster's keys in $kept"
    fi
}

# set_aside [ETCD_DATA_DIR]: keeps a copy, and removes the data with what an unfinished restore left beside it.
set_aside() {
    [[ -z ${1:-} ]] || rm -rf -- "$1/member.kept"
    keep_copy "$@"
    [[ ${1:-} ]] || return 0
    [[ ! -e $1/member ]] || mv -- "$1/member" "$1/member.kept"
    rm -rf -- "$1/member.kept" "$1/member.restored"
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
