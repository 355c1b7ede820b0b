#!/usr/bin/env bash
# Second stage of a host's boot, as its process 1: mounts its file systems and hands over to systemd.
# shellcheck source-path=SCRIPTDIR/..
set -e
# shellcheck source=lib/common.sh
source "${0%/*}/../lib/common.sh"
source "$SOURCE/lib/cgroups.sh"
source "$SOURCE/lib/sysctls.sh"
host=$1
home=$LAB/hosts/$host

mount_disk() {
  local layers=$LAB/layer:$LAB/root
  if [[ -e $home/tools ]]; then layers=$home/tools:$layers; fi
  # `volatile` skips every sync. Only a crash of the real machine could tell, and no lab outlives that.
  rm -rf "$home/work"
  mkdir "$home/work"
  mount -t overlay overlay \
    -o "lowerdir=$layers,upperdir=$home/disk,workdir=$home/work,volatile" "$home/root"
  cd "$home/root"
  # These hold overlays of their own, which cannot be stacked on another.
  mount --mkdir --bind "$home/containerd" var/lib/containerd
  mount --mkdir --bind "$home/kubelet" var/lib/kubelet
  mount -t tmpfs -o mode=755,nosuid,nodev tmpfs run
}

mount_devices() {
  mount -t tmpfs -o mode=755,size=4m,nosuid tmpfs dev
  local device
  for device in null zero full random urandom tty; do cp -a "/dev/$device" dev/; done
  # kubelet insists on the kernel's log, which is the real machine's; it gets an empty one.
  cp -a /dev/null dev/kmsg
  mount --mkdir -t devpts -o newinstance,ptmxmode=0666,mode=620,gid=5 devpts dev/pts
  mount --mkdir -t tmpfs -o nosuid,nodev tmpfs dev/shm
  ln -s pts/ptmx dev/ptmx
  touch dev/console
  mount --bind "$LAB/log/$host" dev/console
}

# own_copy FILE CONTENT: covers a file of the shared kernel with a plain one that only this host sees.
own_copy() {
  local copy=$home/kernel/${1//\//_}
  [[ -e $1 ]] || return 0
  mkdir -p "$home/kernel"
  printf '%b\n' "$2" >"$copy"
  mount --bind "$copy" "$1"
}

mount_kernel() {
  local key
  mount -t proc proc proc
  # Only the network's settings are the host's own.
  mount --bind proc/sys/net proc/sys/net
  mount --rbind proc/sys proc/sys
  mount -o remount,bind,ro proc/sys
  for key in "${!STAND_IN_SYSCTLS[@]}"; do own_copy "proc/sys/$key" "${STAND_IN_SYSCTLS[$key]}"; done
  own_copy proc/sys/kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"
  own_copy proc/sysrq-trigger ''
  own_copy proc/swaps 'Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority'
  mount -t sysfs -o ro,nosuid,nodev,noexec sysfs sys
}

mount_cgroups() {
  local mount controllers
  cgroup_v2_only || mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while read -r mount controllers _; do
    case $controllers in
      v2) mount --mkdir -t cgroup2 cgroup2 ".$mount" ;;
      name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup ".$mount" ;;
      *) mount --mkdir -t cgroup -o "$controllers" cgroup ".$mount" ;;
    esac
  done < <(cgroup_hierarchies)
}

mount_disk
mount_devices
mount_kernel
mount_cgroups
hostname "$(<etc/hostname)"

arguments=()
cgroup_v2_only || arguments=(SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.unified_cgroup_hierarchy=0)

# /proc is still the machine's, so this is our process id as `lab` sees it.
read -r process _ </proc/self/stat
echo "$process" >"$LAB/run/$host.pid"

mkdir run/machine
pivot_root . run/machine
cd /
PATH=$HOST_PATH
umount --lazy /run/machine
rmdir /run/machine
mount --make-rshared /
exec setpriv --bounding-set "$HOST_CAPABILITIES" \
  env -i container=keelwright-lab /usr/lib/systemd/systemd "${arguments[@]}"
