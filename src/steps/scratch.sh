# shellcheck shell=bash disable=SC2154
# scratch.sh BYTES: takes the snapshot that is being uploaded. Whatever reads it checks its checksum.
new_scratch
need_room "$scratch" $(($1 - offset))
cat >>"$upload"
(($(stat -c %s "$upload") == $1)) || die 'the snapshot arrived cut short'
mv "$upload" "$scratch/etcd.db"
