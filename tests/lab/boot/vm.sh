#!/usr/bin/env bash
# Plugs in a host with its own kernel and becomes its QEMU, in the jump host's network namespace.
# shellcheck source-path=SCRIPTDIR/..
set -e
# shellcheck source=lib/common.sh
source "${0%/*}/../lib/common.sh"
source "$SOURCE/lib/cgroups.sh"
host=$1
cd "$LAB/hosts/$host"

join_cgroups "$host"
ip tuntap add "$host" mode tap vnet_hdr
ip link set "$host" master lab0 up

arguments='root=/dev/nvme0n1 rootwait rw console=ttyS0 net.ifnames=0 quiet systemd.show_status=1'
if [[ $(<kind) == vm-selinux ]]; then arguments+=' security=selinux'; fi

# /dev/kvm alone is not enough: without the processor's help it cannot run a stock kernel.
if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
  processor=(-accel kvm -cpu host)
else
  # Wider vectors and five-level paging are slower to emulate than to do without.
  processor=(-accel 'tcg,thread=multi' -cpu 'Westmere,+rdrand')
  # The kernel distrusts the time-stamp counter of a guest that is held up, and every other clock is slow.
  arguments+=' tsc=reliable'
  arguments+=' mitigations=off init_on_alloc=0 nowatchdog'
  # Task switches are what costs most, and Go's short sleeps cause thousands a second.
  arguments+=' highres=off preempt=none'
fi

echo $$ >"$LAB/run/$host.pid"
# QEMU comes from the hosts' Debian release, whatever this machine runs, so it brings its own libraries.
libraries=$PWD/qemu/usr/lib/x86_64-linux-gnu
# `unsafe` skips every sync to this machine's disk; what the guest has not written yet is still lost at `stop`.
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" qemu/usr/bin/qemu-system-x86_64 \
  -L qemu/usr/share/qemu -L qemu/usr/share/seabios -no-user-config -nodefaults -display none -serial stdio \
  -machine q35 "${processor[@]}" -smp 2 -m 3072 \
  -uuid "$(sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' disk/etc/machine-id)" \
  -kernel vmlinuz -append "$arguments" \
  -drive file=root.img,format=raw,cache=unsafe,if=none,id=root -device nvme,drive=root,serial=root \
  -drive file=swap.img,format=raw,cache=unsafe,if=virtio \
  -netdev "tap,id=lab,ifname=$host,script=no,downscript=no" \
  -device "virtio-net-pci,netdev=lab,romfile=,mac=$(host_mac "$host")"
