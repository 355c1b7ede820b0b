# shellcheck shell=bash
# A host that is a QEMU guest with its own kernel: its disks, its power switch, and a way in.

VM_DISK_SIZE=30G
VM_SWAP_SIZE=512M

is_vm() { [[ -e $LAB/hosts/$1/qemu ]]; }

# create_vm HOST KIND: turns the files that every host has into a disk that boots.
create_vm() {
  local host=$1 kind=$2 home=$LAB/hosts/$1
  ln -s "$QEMU" "$home/qemu"
  ln -s "$VM_KERNEL"/boot/vmlinuz-* "$home/vmlinuz"
  echo "$kind" >"$home/kind"

  write_site_files "$home/disk"
  # A key of the lab's own, since the inventory's must not open root's account.
  ssh-keygen -q -t ed25519 -N '' -C keelwright-lab -f "$home/root_key"
  install -d -m 700 "$home"/disk/root{,/.ssh}
  cp "$home/root_key.pub" "$home/disk/root/.ssh/authorized_keys"
  printf '%s\n' '/dev/nvme0n1 / ext4 defaults,noinit_itable 0 0' '/dev/vda none swap sw 0 0' >"$home/disk/etc/fstab"
  if [[ $kind == vm-selinux ]]; then
    write_network_manager_profile "$home/disk" "$NET.$(host_number "$host")"
    write_firewalld_drop_in "$home/disk"
  else
    write_networkd_profile "$home/disk" "$NET.$(host_number "$host")"
  fi

  truncate -s "$VM_DISK_SIZE" "$home/root.img"
  unshare --mount "$SOURCE/boot/vm-disk.sh" "$home" "${VM_ROOTS[$kind]}"
  (umask 077 && truncate -s "$VM_SWAP_SIZE" "$home/swap.img")
  mkswap --quiet "$home/swap.img"
}

write_networkd_profile() {
  install -D -m 644 /dev/stdin "$1/etc/systemd/network/eth0.network" <<END
[Match]
Name=eth0

[Network]
Address=$2/24
Gateway=$JUMP
DNS=$JUMP
Domains=$DOMAIN
LLMNR=no
END
}

write_network_manager_profile() {
  install -D -m 600 /dev/stdin "$1/etc/NetworkManager/system-connections/eth0.nmconnection" <<END
[connection]
id=eth0
type=ethernet
interface-name=eth0

[ipv4]
method=manual
address1=$2/24,$JUMP
dns=$JUMP

[ipv6]
method=link-local
END
}

write_firewalld_drop_in() {
  install -D -m 644 /dev/stdin "$1/etc/systemd/system/firewalld.service.d/lab.conf" <<END
# Debian's policy keeps firewalld from answering the unit's own check, which then stops it.
[Service]
ExecStartPost=
TimeoutStartSec=600
END
}

start_vm() {
  local host=$1
  detach "$LAB/log/$host" nsenter --target "$(jump_process)" --net "$SOURCE/boot/vm.sh" "$host"
  (wait_until 10 "QEMU to start" member_process "$host" >/dev/null &&
    wait_until 900 "$host to boot" vm_is_ready "$host") || die "$(tail -n 20 "$LAB/log/$host")"
}

vm_is_ready() {
  member_process "$1" >/dev/null || die "$1 stopped while it booted"
  # A login costs an emulated guest dearly, so none is tried before the port is open.
  in_jump_network busybox nc -w 2 "$NET.$(host_number "$1")" 22 -e true 2>/dev/null &&
    [[ $(run_on_vm "$1" systemctl is-system-running --wait 2>/dev/null </dev/null) =~ running|degraded ]]
}

# run_on_vm HOST COMMAND...: replaces this process.
run_on_vm() {
  local host=$1 terminal=-T
  shift
  if [[ -t 0 && -t 1 ]]; then terminal=-t; fi
  exec nsenter --target "$(jump_process)" --net ssh "$terminal" -F /dev/null -i "$LAB/hosts/$host/root_key" \
    -o UserKnownHostsFile="$LAB/inventory/known_hosts" -o IdentitiesOnly=yes -o BatchMode=yes -o LogLevel=ERROR \
    -o ConnectTimeout=120 -o ServerAliveInterval=30 "root@$NET.$(host_number "$host")" \
    "cd / && exec env -i PATH=$HOST_PATH HOME=/root LANG=C.UTF-8 $(printf '%q ' "TERM=${TERM:-dumb}" "$@")"
}
