# shellcheck shell=bash disable=SC2154
# runtime.sh STORAGE_DIR
# Images are ours to delete at `reset` only if nothing was there before us.
if [[ -z $(ls -A "$1" 2>/dev/null) ]]; then printf '%s\n' "$1" >"$state_dir/storage"; fi
mkdir -p /etc/kubernetes/manifests /etc/keelwright/patches

# A kubelet package's drop-in would replace our unit's command line.
for drop_in in {/usr/lib,/lib,/etc}/systemd/system/kubelet.service.d/10-kubeadm.conf; do
    if [[ -s $drop_in ]]; then
        place /etc/systemd/system/kubelet.service.d/10-kubeadm.conf 644 </dev/null
        break
    fi
done

systemctl enable --quiet containerd kubelet
restart_containerd
