# shellcheck shell=bash disable=SC2154
# Makes a snapshot of this member's data. It starts etcd on a copy, as the last writes may be only in the log.
stop_control_plane
finish_swap
use_tools_of_member
new_scratch
need_room "$scratch" $((2 * $(du -sk "$data_dir/member/" | cut -f 1) << 10))
mkdir -m 700 "$scratch/data"
cp -a "$data_dir/member/." "$scratch/data/member"

# shellcheck disable=SC2317,SC2329
save() {
    [[ $(etcd_tool etcdctl get --keys-only /registry/configmaps/kube-system/kubeadm-config) ]] || die 'this member holds no cluster'
    etcd_tool etcdctl snapshot save --command-timeout 60m "$scratch/etcd.db" >&2
}
with_scratch_etcd "$scratch/data" save
rm -rf "$scratch/data"
