# shellcheck shell=bash
# Saves a snapshot of this host's etcd member, and prints its path.
saved=/var/backups/keelwright/etcd-$(date -u +%Y%m%dT%H%M%SZ).db
install -d -m 700 "${saved%/*}"
use_tools_of_running_etcd
save_snapshot "$saved"
echo "$saved"
