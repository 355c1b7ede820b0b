# shellcheck shell=bash
# in_use.sh KUBELET_SERVER: prints a sign, if there is any, that this host is part of a cluster that runs.
server=${1#https://}
if [[ $server == *:* ]] && is_api_at "${server%:*}" "${server##*:}"; then
    echo "this host's kubelet reaches an API server at $server"
    exit
fi
while read -r _ _ own peer _; do
    if [[ ${peer%:*} != "${own%:*}" ]]; then
        echo "this host's etcd has a client at ${peer%:*}"
        exit
    fi
done <<<"$(ss -Htn state established 'sport = :2379')"
