# shellcheck shell=bash
# state.sh: prints `healthy`, `starting` or `crashed`, and then the end of the member's log.
if etcd_ctl endpoint health --dial-timeout 1s --command-timeout 2s >/dev/null 2>&1; then
    echo healthy
    exit
fi
case $(systemctl show --property SubState etcd) in
    *=auto-restart* | *=failed) echo crashed ;;
    *) echo starting ;;
esac
journalctl --unit etcd --since -2min --lines 40 --output cat --no-pager || true
