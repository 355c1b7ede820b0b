# shellcheck shell=bash disable=SC2154
# For change.sh. Tasks: the units of HAProxy and keepalived to start or reload.

listening() {
    [[ -n $(ss -Hltn "sport = :$(sed -n 's/^ *bind .*://p' /etc/keelwright/haproxy.cfg)") ]]
}

# If the program dies in a reload, systemd can wait 90 s for word from it, and starts no other meanwhile.
reload_or_start() {
    local state
    systemctl reload-or-restart "$1" &
    while kill -0 $! 2>/dev/null; do
        state=$(systemctl show --property ActiveState,MainPID "$1")
        if [[ $state == *=reloading* && $state == *MainPID=0* ]]; then systemctl stop "$1"; fi
        sleep 0.1
    done
    wait $!
}

start() {
    local unit
    for unit in "${tasks[@]}"; do
        # After a rollback, on a host that had none.
        if [[ ! -e /etc/systemd/system/$unit.service ]]; then
            systemctl stop "$unit" 2>/dev/null || true
            rm -f "/etc/systemd/system/multi-user.target.wants/$unit.service"
            continue
        fi
        systemctl enable --quiet "$unit"
        lift_start_limit "$unit"
        if ! reload_or_start "$unit" || ! await 10 listening || ! systemctl is-active --quiet "$unit"; then
            journalctl --unit "$unit" --lines 15 --no-pager --output cat
            die "$unit does not start"
        fi
    done
}
