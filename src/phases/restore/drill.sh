# shellcheck shell=bash disable=SC2154,SC2034
# drill.sh running|staged SNAPSHOT KIND...: restores it into a scratch etcd. Prints a line of JSON for the keys of each
# kind, and then one with a few Secrets as they are stored.
if [[ $1 == running ]]; then use_tools_of_running_etcd; else etcd_tools=$own_tools; fi
make_state_dir
install -d -m 700 "$scratch"
rm -rf "$scratch/data"
need_room "$scratch" $(($(stat -L -c %s "$2") + (128 << 20)))
etcd_utl snapshot restore "$2" --data-dir "$scratch/data" >"$scratch/restore.log" 2>&1 || die "$(tail -n 3 "$scratch/restore.log")"

# shellcheck disable=SC2317,SC2329
look() {
    local kind
    for kind in $kinds; do etcd_tool etcdctl get --prefix --keys-only --limit 1 -w json "/registry/$kind"; done
    etcd_tool etcdctl get --prefix --limit 8 -w json /registry/secrets/
}
export kinds="${*:3}"
with_scratch_etcd "$scratch/data" look
