# shellcheck shell=bash
# For scripts whose standard input is kubeadm's ClusterConfiguration.

# kubeadm_images list|pull
kubeadm_images() {
    kubeadm config images "$1" --config "$config"
}

mkdir -p /run/keelwright
config=/run/keelwright/images.yaml
{
    cat
    # kubeadm looks for a default route unless it is given an address, which it does not use here.
    printf '%s\n' --- 'apiVersion: kubeadm.k8s.io/v1beta4' 'kind: InitConfiguration' \
        'localAPIEndpoint: {advertiseAddress: 192.0.2.1}' \
        'nodeRegistration: {name: unused, criSocket: "unix:///run/containerd/containerd.sock"}'
} >"$config"
