# shellcheck shell=bash
# A layer that gives a Debian host the tools in which Ubuntu 26.04 differs: uutils, sudo-rs, systemd-resolved.

# build_ubuntu_tools FOLDER DNS_SERVER DOMAIN
build_ubuntu_tools() {
  local layer=$1 server=$2 domain=$3
  # Debian 13's uutils is far older than Ubuntu's. The next release's needs its C library too.
  fetch_packages "$WORK/packages" forky download rust-coreutils sudo-rs libc6 libc-bin
  fetch_packages "$WORK/packages" "$HOST_SUITE" download systemd-resolved
  unpack_packages "$layer" "$WORK"/packages/*.deb
  cd "$layer" || return
  rm -r versions
  prefer_uutils
  prefer_sudo_rs
  enable_resolved "$server" "$domain"
}

prefer_uutils() {
  local program
  for program in usr/lib/cargo/bin/coreutils/*; do ln -s coreutils "usr/bin/${program##*/}"; done
  ln -s ../bin/coreutils usr/sbin/chroot
}

prefer_sudo_rs() {
  chmod 4755 usr/lib/cargo/bin/sudo
  ln -s sudo-rs usr/bin/sudo
  ln -s ../bin/visudo-rs usr/sbin/visudo
}

enable_resolved() {
  mkdir -p etc/systemd/{resolved.conf.d,system/sysinit.target.wants}
  printf '%s\n' '[Resolve]' "DNS=$1" "Domains=$2" FallbackDNS= LLMNR=no >etc/systemd/resolved.conf.d/lab.conf
  ln -s /usr/lib/systemd/system/systemd-resolved.service etc/systemd/system/sysinit.target.wants/
  ln -s ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
}
