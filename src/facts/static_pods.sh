# shellcheck shell=bash disable=SC2154
# For host.sh, on a control plane of ours: each static pod's manifest, the forms that we or kubeadm gave it,
# and the command lines that run.

# say_pod NAME manifest|known|process FILE
say_pod() {
    if [[ -e $3 ]]; then echo "static_pod $1 $2 $(base64 -w 0 "$3" 2>/dev/null)"; fi
}

say_static_pods() {
    local manifests=/etc/kubernetes/manifests name
    for name in etcd kube-apiserver kube-controller-manager kube-scheduler kube-vip; do
        say_pod "$name" manifest "$manifests/$name.yaml"
    done
    if [[ -e $manifests/kube-vip.yaml && ! -e $state_dir/changes/kube-vip/tasks ]]; then
        say_pod kube-vip known "$state_dir/written/kube-vip.yaml"
    fi
    [[ ! $compares_static_pods ]] || say_kubeadms_forms
}

say_kubeadms_forms() {
    local work name process uploaded
    [[ -d /run/keelwright ]] || install -d -m 700 /run/keelwright
    work=$(mktemp -d -p /run/keelwright) || return
    cat /etc/keelwright/{node,cluster}.yaml | render_static_pods "$work/own" 2>/dev/null
    for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do
        [[ -e $work/own/$name.yaml ]] || continue
        say_pod "$name" known "$work/own/$name.yaml"
        say_pod "$name" known "$state_dir/changes/control-plane/before$manifests/$name.yaml"
        grep -lsx "${name:0:15}" /proc/[0-9]*/comm | while read -r process; do say_pod "$name" process "${process%/*}/cmdline"; done
        if cmp -s <(grep -sv initial-cluster "$manifests/$name.yaml") <(grep -v initial-cluster "$work/own/$name.yaml"); then continue; fi
        # `kubeadm upgrade` writes from the cluster's own copy of the configuration.
        if [[ ! -d $work/uploaded ]] && uploaded=$(kc get -n kube-system configmap/kubeadm-config \
            --request-timeout "$(scaled 5)s" -o 'jsonpath={.data.ClusterConfiguration}' 2>/dev/null); then
            printf '%s\n---\n%s\n' "$(</etc/keelwright/node.yaml)" "$uploaded" | render_static_pods "$work/uploaded" 2>/dev/null
        fi
        say_pod "$name" known "$work/uploaded/$name.yaml"
    done
    rm -rf "$work"
}
