# shellcheck shell=bash
# haproxy.sh PORT UNIT...: puts the staged files in place, and starts or reloads the units.
port=$1
shift

listening() {
    [[ -n $(ss -Hltn "sport = :$port") ]]
}

commit_staged
systemctl enable --quiet "$@"
for unit in "$@"; do
    if ! systemctl reload-or-restart "$unit" || ! await 10 listening || ! systemctl is-active --quiet "$unit"; then
        journalctl --unit "$unit" --lines 15 --no-pager --output cat
        revert_staged
        die "$unit does not start"
    fi
done
