# shellcheck shell=bash disable=SC2154
# Saves a snapshot of this host's member. Prints its size, etcd's version, and the path of etcd's CA.
use_tools_of_running_etcd
await_current_data
new_scratch
need_room "$scratch" "$(database_size)"
save_snapshot "$scratch/etcd.db"
stat -c %s "$scratch/etcd.db"
etcd_tool etcd --version | sed -n 1p
echo "$etcd_ca"
