# shellcheck shell=bash
# For scripts on an etcd member: `etcd_ctl` speaks to this host's own member, however it is run.

etcd_ctl() {
    if [[ -s /etc/etcd.env ]] && have etcdctl; then
        local settings
        mapfile -t settings < <(grep '^ETCDCTL_' /etc/etcd.env | tr -d '"')
        env "${settings[@]}" etcdctl --dial-timeout "$(scaled 2)s" --command-timeout "$(scaled 8)s" "$@"
        return
    fi
    # The static pod's image has etcdctl, and its mounts have the certificates. No API server is needed.
    local process flags
    for process in $(grep -lsx etcd /proc/[0-9]*/comm || true); do
        process=${process%/comm}
        flags=$(tr '\0' '\n' <"$process/cmdline") || continue
        if [[ $flags != *"--trusted-ca-file=/etc/kubernetes/"* ]]; then continue; fi
        local ca
        ca=$(sed -n 's/^--trusted-ca-file=//p' <<<"$flags")
        nsenter --target "${process#/proc/}" --mount --root -- etcdctl --dial-timeout "$(scaled 2)s" --command-timeout "$(scaled 8)s" \
            --endpoints https://127.0.0.1:2379 --cacert "$ca" \
            --cert "${ca%/*}/healthcheck-client.crt" --key "${ca%/*}/healthcheck-client.key" "$@"
        return
    done
    echo 'etcd is not running' >&2
    return 1
}
