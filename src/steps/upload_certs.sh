# shellcheck shell=bash
# Uploads the control plane's certificates, with the configuration and key on standard input.
api_ready || pass_on
mkdir -p /run/keelwright
config=/run/keelwright/upload.yaml
trap 'rm -f "$config"' EXIT
(umask 077 && cat >"$config")
kubeadm init phase upload-certs --upload-certs --skip-certificate-key-print --config "$config" \
    --kubeconfig /etc/kubernetes/admin.conf
