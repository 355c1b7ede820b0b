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

# Starting kubectl costs far more than seeing that nothing listens.
api_listens() {
    local port
    port=$(manifest_flag kube-apiserver secure-port)
    ! have ss || [[ -n $(ss -Hltn "sport = :${port:-6443}") ]]
}

api_ready() {
    has_api && api_listens && kc get --raw /readyz --request-timeout "$(scaled 5)s" >/dev/null 2>&1
}

# is_api_at HOST PORT: for a worker, which has no client of ours. Only a TLS server in Go answers plain HTTP
# with these words, so a proxy with no API server behind it does not pass.
is_api_at() {
    local answer
    # shellcheck disable=SC2016
    answer=$(timeout "$(scaled 5)" bash -c 'exec 3<>"/dev/tcp/$0/$1" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && cat <&3' "$1" "$2") || true
    [[ $answer == *'HTTP request to an HTTPS server'* ]]
}

# Ends the script with the status that sends the client on to another control plane.
pass_on() {
    exit 75
}

# render_static_pods DIR: fills it with the manifests that kubeadm makes from the configuration on standard input.
render_static_pods() {
    local phase
    rm -rf "$1"
    install -d -m 700 "$1"
    cat >"$1/config"
    for phase in 'control-plane all' 'etcd local'; do
        # kubeadm would copy this login's proxy variables into the pods.
        # shellcheck disable=SC2086
        env -i PATH="$PATH" KUBEADM_INIT_DRYRUN_DIR="$1/dry-run" kubeadm init phase $phase --dry-run --config "$1/config" >/dev/null || return
    done
    find "$1/dry-run" -name '*.yaml' -exec mv {} "$1" \;
}
