# shellcheck shell=bash
# Saves a snapshot of this host's etcd member, and prints its path.
saved=/var/backups/keelwright/etcd-$(date -u +%Y%m%dT%H%M%SZ).db
install -d -m 700 "${saved%/*}"
if [[ -s /etc/etcd.env ]]; then
    etcd_ctl snapshot save --command-timeout "$(scaled 10)m" "$saved" >&2
else
    # The data folder is the only writable place that the pod and the host share.
    inside=$(manifest_flag etcd data-dir)/keelwright-snapshot.db
    etcd_ctl snapshot save --command-timeout "$(scaled 10)m" "$inside" >&2
    # A copy that a full disk cuts short must not pass for a snapshot.
    trap 'rm -f "$inside" "$saved.part"' EXIT
    mv "$inside" "$saved.part"
    mv "$saved.part" "$saved"
fi
echo "$saved"
