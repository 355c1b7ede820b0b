# shellcheck shell=bash disable=SC2154,SC2034
# For the scripts of a restore. The first two arguments of each are `stacked`, `external` or `none`, for the etcd member
# on this host, and that member's data directory.
member=$1 data_dir=$2
shift 2
# On the data's own file system, so that the swap is two renames.
restored=$data_dir/member.restored

# etcd may not be running, so its binaries are taken from its image.
use_tools_of_member() {
    local image mount=/run/keelwright/etcd-image name
    [[ $member == stacked ]] || return 0
    image=$(sed -n 's/^ *image: //p' /etc/kubernetes/manifests/etcd.yaml 2>/dev/null) ||
        image=$(kubeadm config images list --config "$(whole_config)" | grep /etcd:)
    lift_start_limit containerd
    systemctl start containerd
    mkdir -p "$mount" "$own_tools"
    ctr -n k8s.io images unmount --rm "$mount" &>/dev/null || true
    ctr -n k8s.io images mount "$image" "$mount" >/dev/null
    for name in etcd etcdctl etcdutl; do
        [[ ! -f $mount/usr/local/bin/$name ]] || install "$mount/usr/local/bin/$name" "$own_tools"
    done
    ctr -n k8s.io images unmount --rm "$mount" >/dev/null
    etcd_tools=$own_tools
}

# The manifests stay, so a host that restarts meanwhile runs its pods again. Each script that needs them stopped calls this.
stop_control_plane() {
    local name
    if [[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]]; then
        systemctl stop kubelet
        for name in kube-apiserver kube-controller-manager kube-scheduler; do end_process 2 "$(process_of "$name")"; done
        end_kube_vip
    fi
    case $member in
    stacked) end_process 15 "$(process_of etcd)" ;;
    external) systemctl stop etcd ;;
    esac
}

# A power cut may have come between the two renames.
finish_swap() {
    [[ -d $restored/old && -d $restored/member ]] || return 0
    # What is there by now, etcd has made from nothing.
    [[ ! -e $data_dir/member ]] || mv "$data_dir/member" "$restored/blank"
    mv "$restored/member" "$data_dir/member"
}
