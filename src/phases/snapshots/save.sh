# shellcheck shell=bash disable=SC2154
# save.sh KEPT: saves a snapshot, and keeps that many at most. Older ones also go to leave a fifth of the disk free,
# as kubelet evicts pods not far below that. The last good one never goes before a new one is whole.
kept=$1 directory=/var/backups/keelwright/snapshots
install -d -m 700 "${directory%/*}" "$directory"
rm -f "$directory"/*.part "$directory/new"
shopt -s nullglob
old=("$directory"/etcd-*.db)

drop_oldest() {
    rm -f "${old[0]}"
    old=("${old[@]:1}")
}

# A restore may be reading one of them, or may have to be run again.
if grep -qs '(restore, pid' /run/keelwright/lock || [[ $(find "$state_dir/turns" -name restore -mmin -1440 2>/dev/null) ]]; then old=(); fi

use_tools_of_running_etcd
await_current_data
size=$(database_size) spare=0
for ((at = 0; at + 1 < ${#old[@]}; at++)); do spare=$((spare + $(stat -c %s "${old[at]}"))); done
has_room "$directory" $((size - spare)) 20 || die "a snapshot of $((size >> 20)) MB would leave too little of the disk under $directory free"
while ((${#old[@]} > 1)) && ! has_room "$directory" "$size" 20; do drop_oldest; done
save_snapshot "$directory/new"
etcd_utl snapshot status "$directory/new" >/dev/null
mv "$directory/new" "$directory/etcd-$(date -u +%Y%m%dT%H%M%SZ).db"
while ((${#old[@]} >= kept)); do drop_oldest; done
