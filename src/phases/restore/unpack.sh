# shellcheck shell=bash disable=SC2154
# unpack.sh SNAPSHOT REVISION FLAG...: makes this member's new data beside the old, with that revision as its first.
snapshot=$1 wanted=$2
shift 2
use_tools_of_member
finish_swap
[[ -d $data_dir ]] || install -d -m 700 "$data_dir"
install -d -m 700 "$backups"
rm -rf "$restored"
# With the two files that etcd allocates for its log.
need_room "$data_dir" $(($(stat -L -c %s "$snapshot") + (128 << 20)))
if [[ -d $data_dir/member && $(stat -L -c %d "$data_dir") != $(stat -L -c %d "$backups") ]]; then
    need_room "$backups" $(($(du -sk "$data_dir/member/" | cut -f 1) << 10))
fi
[[ $(etcd_utl snapshot status -w json "$snapshot") =~ \"revision\":([0-9]+) ]] || die "$snapshot is no snapshot of etcd"
bump=$((wanted > BASH_REMATCH[1] ? wanted - BASH_REMATCH[1] : 1000000000))
etcd_utl snapshot restore "$snapshot" --data-dir "$restored" --bump-revision "$bump" --mark-compacted "$@" 2>"$state_dir/restore.log" ||
    die "$(tail -n 3 "$state_dir/restore.log")"
rm "$state_dir/restore.log"
flush_below "$restored"
