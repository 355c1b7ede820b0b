# shellcheck shell=bash
# Prints when kube-proxy last wrote its rules, and nothing or 0 if it has not yet.
# Its /healthz cannot tell: that is healthy, and gives the present time, from the start.
timeout "$(scaled 3)" bash -c 'exec 3<>/dev/tcp/127.0.0.1/10249 && printf "GET /metrics HTTP/1.0\r\n\r\n" >&3 && cat <&3' |
    awk '/^kubeproxy_sync_proxy_rules_last_timestamp_seconds/ { print $NF }'
