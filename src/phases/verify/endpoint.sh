# shellcheck shell=bash
# endpoint.sh HOST PORT: succeeds if the API answers there. On a control plane, its own must be ready too.
if has_api; then
    kc get --raw /readyz --request-timeout "$(scaled 5)s" >/dev/null
    kubectl --kubeconfig /etc/kubernetes/admin.conf --server "https://$1:$2" --request-timeout "$(scaled 5)s" get --raw /livez >/dev/null
    exit
fi
is_api_at "$1" "$2" || die "no API server answers at $1:$2"
