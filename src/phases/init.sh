# shellcheck shell=bash
# init.sh KUBEADM_FLAG...
config=$(whole_config)
kubeadm init phase certs ca --config "$config"
mark_built pending
kubeadm init --config "$config" --skip-token-print "$@" | sed -u '/^To start using your cluster/,$d'
