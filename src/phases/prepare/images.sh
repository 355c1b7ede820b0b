# shellcheck shell=bash
# images.sh control-plane|worker ctr|kubeadm [IMAGE | PROXY_VARIABLE=VALUE]...
# Standard input is kubeadm's ClusterConfiguration.
role=$1 tool=$2
images=()
for word in "${@:3}"; do
    if [[ $word == *=* ]]; then export "${word?}"; else images+=("$word"); fi
done

mkdir -p /run/keelwright
config=/run/keelwright/images.yaml
trap 'rm -f "$config"' EXIT
{
    cat
    # kubeadm looks for a default route unless it is given an address, which it does not use here.
    printf '%s\n' --- 'apiVersion: kubeadm.k8s.io/v1beta4' 'kind: InitConfiguration' \
        'localAPIEndpoint: {advertiseAddress: 192.0.2.1}' \
        'nodeRegistration: {name: unused, criSocket: "unix:///run/containerd/containerd.sock"}'
} >"$config"

if [[ $tool == kubeadm ]]; then
    kubeadm config images pull --config "$config"
    exit
fi

listed=$(kubeadm config images list --config "$config")
for image in $listed; do
    if [[ $image == */pause:* ]]; then continue; fi
    if [[ $role == control-plane || $image == */kube-proxy:* ]]; then images+=("$image"); fi
done

pull() {
    local said
    for _ in 1 2 3; do
        if said=$(ctr -n k8s.io images pull --local --hosts-dir /etc/containerd/certs.d "$1" 2>&1 >/dev/null); then
            echo "pulled $1"
            return
        fi
    done
    die "failed to pull image \"$1\": $(tail -n 1 <<<"$said")"
}

pulls=()
for image in "${images[@]}"; do
    pull "$image" &
    pulls+=($!)
done
status=0
for pid in "${pulls[@]}"; do wait "$pid" || status=1; done
exit "$status"
