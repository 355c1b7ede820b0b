# shellcheck shell=bash
# join.sh ours|theirs: joins with the configuration in /run/keelwright, and removes it.
trap 'rm -f /run/keelwright/join.yaml /run/keelwright/discovery.conf' EXIT
mkdir -p /etc/keelwright/patches
kubeadm join --config /run/keelwright/join.yaml | sed -u '/^This node has joined the cluster/,$d'
if [[ $1 == ours ]]; then mark_built 'done'; fi
