# shellcheck shell=bash
# For scripts on a member of external etcd, beside `etcd_ctl`.

# It does not wait, as etcd is ready only once a quorum of members has started.
restart_etcd() {
    systemctl stop etcd
    lift_start_limit etcd
    systemctl enable --quiet etcd
    systemctl start --no-block etcd
}

# Prints `healthy`, `starting` or `crashed`.
etcd_state() {
    if etcd_ctl endpoint health --dial-timeout "$(scaled 1)s" --command-timeout "$(scaled 2)s" >/dev/null 2>&1; then
        echo healthy
        return
    fi
    case $(systemctl show --property SubState etcd) in
    *=auto-restart* | *=failed) echo crashed ;;
    *) echo starting ;;
    esac
}

etcd_log() {
    journalctl --unit etcd --since -2min --lines 40 --output cat --no-pager || true
}
