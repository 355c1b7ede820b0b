# shellcheck shell=bash
# What the cache holds for hosts with their own kernel: that kernel, and a root for each kind.

VM_PACKAGES=udev,e2fsprogs

# Debian's cloud kernel has NVMe and ext4 built in, so it boots without an initramfs.
build_vm_kernel() {
  local folder=$1 package
  fetch_packages "$WORK/meta" "$HOST_SUITE" download linux-image-cloud-amd64
  package=$(dpkg-deb --field "$WORK"/meta/*.deb Depends | grep -o 'linux-image-[^ ,]*')
  build_programs "$folder" "$HOST_SUITE" "$package"
}

# build_vm_root FOLDER KIND KERNEL ROOT
# ROOT only makes the cache follow it: the apt repository leaves out the packages that it has.
build_vm_root() {
  local root=$1 kind=$2 kernel=$3 packages units modules
  if [[ $kind == vm-selinux ]]; then
    packages=network-manager,firewalld,selinux-policy-default,policycoreutils,selinux-utils
    units=(NetworkManager firewalld)
  else
    packages=systemd-resolved
    units=(systemd-networkd systemd-resolved)
  fi
  BARE_PACKAGES=$BARE_PACKAGES,$VM_PACKAGES,$packages build_root "$root"

  cp -a "$kernel"/boot/* "$root/boot/"
  cp -a "$kernel/usr/lib/modules" "$root/usr/lib/"
  modules=("$root"/usr/lib/modules/*)
  chroot "$root" depmod "${modules[0]##*/}"
  chroot "$root" systemctl enable "${units[@]}"
  chroot "$root" systemctl mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,fstrim,e2scrub_all}.timer \
    e2scrub_reap.service {getty@,serial-getty@,getty-static}.service
  # Or every first boot would redo, slowly, what the packages have just done.
  chroot "$root" /usr/lib/systemd/systemd-update-done

  if [[ $kind == vm-selinux ]]; then
    sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$root/etc/selinux/config"
    rm -f "$root/.autorelabel" "$root/etc/resolv.conf"
    chroot "$root" setfiles -F /etc/selinux/default/contexts/files/file_contexts /
  else
    ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
  fi
}
