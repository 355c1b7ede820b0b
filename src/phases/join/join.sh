# shellcheck shell=bash
# join.sh ours|theirs: joins with the configuration in /run/keelwright, and removes it.
trap 'rm -f /run/keelwright/join.yaml /run/keelwright/discovery.conf; kill "${waker:-}" 2>/dev/null || true' EXIT

# A control plane's kubelet registers with the API server that it has itself just started, and by the time
# that one answers, has backed off for up to half a minute. Nothing but static pods runs yet, and they stay up.
wake_kubelet() {
    until [[ -e /etc/kubernetes/bootstrap-kubelet.conf ]] && api_ready; do sleep 0.5; done
    [[ -e /var/lib/kubelet/pki/kubelet-client-current.pem ]] || systemctl try-restart kubelet
}

mkdir -p /etc/keelwright/patches
if grep -q '^controlPlane:' /run/keelwright/join.yaml && ! api_ready; then
    wake_kubelet >/dev/null 2>&1 &
    waker=$!
fi
kubeadm join --config /run/keelwright/join.yaml | sed -u '/^This node has joined the cluster/,$d'
if [[ $1 == ours ]]; then mark_built 'done'; fi
