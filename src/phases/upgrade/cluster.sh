# shellcheck shell=bash
# cluster.sh VERSION [KUBE_PROXY_CONFIGURATION]: what kubeadm does once for the whole cluster, when every control
# plane has the release. The static pods and the add-ons' images are ours to change.
kubeadm init phase upload-config kubeadm --config "$(whole_config)"
# Its phases came with 1.32. A patch release of 1.31 changes nothing that they write.
if [[ $1 != 1.31.* ]]; then
    # This host's kubelet gets its new files only in its turn.
    skipped=preflight,control-plane,kubeconfig,kubelet-config,addon,post-upgrade
    binding=(-n kube-public rolebinding/kubeadm:bootstrap-signer-clusterinfo --ignore-not-found)
    had_binding=$(kc get "${binding[@]}" -o name)
    kubeadm upgrade apply "v$1" --yes --skip-phases="$skipped" --patches /etc/keelwright/patches
    # kubeadm has let anybody read cluster-info again.
    [[ $had_binding ]] || kc delete "${binding[@]}"
fi
if (($# > 1)); then
    { cat /etc/keelwright/{node,cluster}.yaml && printf %s "$2"; } >/run/keelwright/kubeadm.yaml
    kubeadm init phase addon kube-proxy --config /run/keelwright/kubeadm.yaml
fi
