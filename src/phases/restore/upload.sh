# shellcheck shell=bash
# upload.sh [kube-proxy]: replaces the restored copies of kubeadm's configuration, which may be older than this host's.
config=$(whole_config)
kubeadm init phase upload-config kubeadm --config "$config"
# It writes cluster-info, from which a joining node learns the endpoint.
kubeadm init phase bootstrap-token --config "$config" --skip-token-print
if (($#)); then kubeadm init phase addon kube-proxy --config "$config"; fi
