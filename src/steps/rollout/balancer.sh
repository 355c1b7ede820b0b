# shellcheck shell=bash disable=SC2154
# For change.sh. Tasks: the units of HAProxy and keepalived to start, reload or stop.

# Prints `yes` or `no` for each port in HAProxy's configuration.
ports_in_use() {
    local port
    sed -n 's/^ *bind .*://p' /etc/keelwright/haproxy.cfg | while read -r port; do
        if [[ -n $(ss -Hltn "sport = :$port") ]]; then echo yes; else echo no; fi
    done
}

listening() {
    [[ $(ports_in_use) != *no* ]]
}

ports_are_free() {
    [[ $(ports_in_use) != *yes* ]]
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
    if [[ $verb == apply && ${changed[*]} == */manifests/* && -e /etc/keelwright/haproxy.cfg ]]; then
        await 60 ports_are_free || die "the static pod that HAProxy replaces still holds its port"
    fi
    for unit in "${tasks[@]}"; do
        # It is no longer wanted, or this is a rollback on a host that had none.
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
