# shellcheck shell=bash
# For scripts on a control plane.

# manifest_flag COMPONENT FLAG: the flag's value in that static pod.
manifest_flag() {
    local line value=''
    while read -r line; do
        if [[ $line == "- --$2="* ]]; then value=${line#*=}; fi
    done 2>/dev/null <"/etc/kubernetes/manifests/$1.yaml" || true
    [[ -z $value ]] || printf '%s\n' "$value"
}

# kubectl against this host's own API server, so that nothing depends on the endpoint.
kc() {
    : "${local_api:=https://$(manifest_flag kube-apiserver advertise-address):$(manifest_flag kube-apiserver secure-port)}"
    kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /run/keelwright/kubectl \
        --server "$local_api" --tls-server-name kubernetes "$@"
}

has_api() {
    [[ -s /etc/kubernetes/admin.conf && -s /etc/kubernetes/manifests/kube-apiserver.yaml ]] && have kubectl
}

api_ready() {
    has_api && kc get --raw /readyz --request-timeout 5s >/dev/null 2>&1
}

# Ends the script with the status that sends the client on to another control plane.
pass_on() {
    exit 75
}
