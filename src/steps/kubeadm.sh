# shellcheck shell=bash disable=SC2154
# For scripts that run kubeadm.

# mark_built pending|done: records that this host, with this CA, is in a cluster of ours.
# `pending` only ever causes more work; neither is taken as proof that anything is healthy.
mark_built() {
    make_state_dir
    printf '%s %s\n' "$1" "$(sha256sum </etc/kubernetes/pki/ca.crt | cut -d ' ' -f 1)" >"$state_dir/cluster.part"
    flush "$state_dir/cluster.part"
    mv "$state_dir/cluster.part" "$state_dir/cluster"
}

# Prints the path of a file with this control plane's whole configuration.
whole_config() {
    mkdir -p /run/keelwright /etc/keelwright/patches
    cat /etc/keelwright/{node,cluster,kube-proxy}.yaml >/run/keelwright/kubeadm.yaml
    echo /run/keelwright/kubeadm.yaml
}
