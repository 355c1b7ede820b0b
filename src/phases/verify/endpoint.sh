# shellcheck shell=bash
# endpoint.sh HOST PORT: succeeds if the API answers there. On a control plane, its own must be ready too.
if has_api; then
    kc get --raw /readyz --request-timeout 5s >/dev/null
    kubectl --kubeconfig /etc/kubernetes/admin.conf --server "https://$1:$2" --request-timeout 5s get --raw /livez >/dev/null
    exit
fi
# A worker has no client of ours. Only a TLS server in Go answers plain HTTP with these words,
# so a proxy with no API server behind it does not pass.
# shellcheck disable=SC2016
answer=$(timeout 5 bash -c 'exec 3<>"/dev/tcp/$0/$1" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && cat <&3' "$1" "$2") || true
[[ $answer == *'HTTP request to an HTTPS server'* ]] || die "no API server answers at $1:$2"
