# shellcheck shell=bash disable=SC2154
# For change.sh: tells how often kubelet has started a static pod. Each start has a log of its own.

note_old_logs() {
    rm -f "$dir"/new-logs-*
    find /var/log/pods -name '*.log' 2>/dev/null | sort >"$dir/old-logs" || true
}

# new_logs NAME: one for each start since then, oldest first. kubelet has deleted all but the last few.
new_logs() {
    find /var/log/pods/kube-system_"$1"-*/"$1" -name '*.log' 2>/dev/null | sort | comm -23 - "$dir/old-logs" >>"$dir/new-logs-$1"
    awk '!seen[$0]++' "$dir/new-logs-$1"
}
