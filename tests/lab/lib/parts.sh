# shellcheck shell=bash
# shellcheck disable=SC2034  # The other files of the lab read the results.
# The list of what a lab is made from.

# Builds what the cache lacks, and sets:
#   ROOT      the hosts' root file system
#   RELEASES  folders with a part of the file mirror and the inventory's variables for it
#   APT       a folder with the apt repository
#   IMAGES    registry storage folders; where two have one name, the earlier wins
gather_parts() {
  local kube_version=$1 containerd_series=$2
  local programs containerd small tools python kubernetes coredns archive

  ROOT=$(cached root build_root)
  APT=$(cached apt build_apt_repository "$ROOT")
  # Debian's next release has versions close to upstream's, and they run on the hosts' own.
  programs=$(cached programs build_programs forky containerd runc containernetworking-plugins etcd-server etcd-client)
  containerd=$programs
  if [[ $containerd_series == 1.7 ]]; then
    containerd=$(cached containerd-1.7 build_programs "$HOST_SUITE" containerd)
  fi
  small=$(cached small-programs build_programs "$HOST_SUITE" busybox catatonit libc6)
  tools=$(cached network-tools build_programs_with_libraries iptables nftables conntrack ipset)
  python=$(cached python build_programs_with_libraries python3 python3-yaml)
  kubernetes=$(cached "kubernetes-$kube_version" build_kubernetes_programs "$kube_version")
  coredns=$(cached coredns build_coredns_program)

  RELEASES=()
  RELEASES+=("$(cached "release-kubernetes-$kube_version" build_kubernetes_release "$kubernetes" "$kube_version")")
  RELEASES+=("$(cached "release-containerd-$containerd_series" build_containerd_release "$containerd")")
  RELEASES+=("$(cached release-others build_other_releases "$programs")")

  IMAGES=()
  if [[ -n ${KEELWRIGHT_LAB_IMAGES:-} ]]; then
    [[ -d $KEELWRIGHT_LAB_IMAGES ]] || die "KEELWRIGHT_LAB_IMAGES is not a folder: $KEELWRIGHT_LAB_IMAGES"
    for archive in "$(realpath "$KEELWRIGHT_LAB_IMAGES")"/*.tar; do
      IMAGES+=("$(cached "archive-$(basename "$archive" .tar | tr -c 'a-zA-Z0-9.\n-' _)" \
        build_archive_images "$archive" "$(stat -c '%s %Y' "$archive")")")
    done
  fi
  IMAGES+=("$(cached images-common build_common_images "$small" "$programs")")
  IMAGES+=("$(cached images-doubles build_double_images "$small" "$python" "$(cat "$SOURCE"/doubles/*.* | sha256)")")
  IMAGES+=("$(cached "images-kubernetes-$kube_version" build_kubernetes_images \
    "$small" "$tools" "$coredns" "$kubernetes" "$kube_version" "$(sha256 "$SOURCE/images/start-coredns.sh")")")
}

# gather_host_parts KIND...
# Builds what only these kinds of host need, and sets:
#   UBUNTU_TOOLS  a layer to put over ROOT
#   QEMU          QEMU with its libraries
#   VM_KERNEL     an unpacked kernel package
#   VM_ROOTS      a root file system for each kind of guest
gather_host_parts() {
  local kind
  declare -gA VM_ROOTS=()
  for kind; do
    case $kind in
      ubuntu-tools) UBUNTU_TOOLS=$(cached ubuntu-tools build_ubuntu_tools "$JUMP" "$DOMAIN") ;;
      vm | vm-selinux)
        [[ $(architecture) == amd64 ]] || die "--$kind needs an amd64 machine"
        install_prerequisites mkfs.ext4:e2fsprogs
        QEMU=$(cached qemu build_programs_with_libraries qemu-system-x86)
        VM_KERNEL=$(cached vm-kernel build_vm_kernel)
        VM_ROOTS[$kind]=$(cached "root-$kind" build_vm_root "$kind" "$VM_KERNEL" "$ROOT")
        ;;
    esac
  done
}
