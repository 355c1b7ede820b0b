# shellcheck shell=bash
# shellcheck disable=SC2034,SC2178  # The other files of the lab read the results; `list` is a reference.
# The list of what a lab is made from.

# One release of each minor that an upgrade may pass through.
KUBERNETES_ON_THE_WAY=(1.32.3 1.33.4 1.34.3)
HELM_VERSION=4.2.0

# gather_parts KUBE_VERSION CONTAINERD_SERIES COMPONENTS UPGRADE_TO
# Builds what the cache lacks, and sets:
#   ROOT            the hosts' root file system
#   RELEASES        folders with a part of the file mirror and the inventory's variables for it
#   LATER_RELEASES  the same for an upgrade, oldest first
#   APT             a folder with the apt repository
#   IMAGES          registry storage folders; where two have one name, the earlier wins
gather_parts() {
  local kube_version=$1 containerd_series=$2 components=$3 upgrade_to=$4
  local small tools python coredns archive version

  ROOT=$(cached root build_root)
  APT=$(cached apt build_apt_repository "$ROOT")
  small=$(cached small-programs build_programs "$HOST_SUITE" busybox catatonit libc6)
  tools=$(cached network-tools build_programs_with_libraries iptables nftables conntrack ipset)
  python=$(cached python build_programs_with_libraries python3 python3-yaml)
  coredns=$(cached coredns build_coredns_program)

  RELEASES=() LATER_RELEASES=() IMAGES=()
  if [[ -n ${KEELWRIGHT_LAB_IMAGES:-} ]]; then
    [[ -d $KEELWRIGHT_LAB_IMAGES ]] || die "KEELWRIGHT_LAB_IMAGES is not a folder: $KEELWRIGHT_LAB_IMAGES"
    for archive in "$(realpath "$KEELWRIGHT_LAB_IMAGES")"/*.tar; do
      IMAGES+=("$(cached "archive-$(basename "$archive" .tar | tr -c 'a-zA-Z0-9.\n-' _)" \
        build_archive_images "$archive" "$(stat -c '%s %Y' "$archive")")")
    done
  fi
  IMAGES+=("$(cached images-doubles build_double_images "$small" "$python" "$(cat "$SOURCE"/doubles/*.* | sha256)")")
  add_kubernetes RELEASES "$kube_version"
  add_containerd RELEASES "$containerd_series"
  add_components RELEASES "$components"
  RELEASES+=("$(cached release-helm build_helm_release "$HELM_VERSION")")

  [[ -n $upgrade_to ]] || return 0
  for version in "${KUBERNETES_ON_THE_WAY[@]}"; do
    if (($(minor "$kube_version") < $(minor "$version") && $(minor "$version") < $(minor "$upgrade_to"))); then
      add_kubernetes LATER_RELEASES "$version"
    fi
  done
  [[ $upgrade_to == "$kube_version" ]] || add_kubernetes LATER_RELEASES "$upgrade_to"
  [[ $containerd_series == 2 ]] || add_containerd LATER_RELEASES 2
  [[ $components == testing ]] || add_components LATER_RELEASES testing
}

minor() { cut -d. -f2 <<<"$1"; }

# debian_programs testing|stable
# Debian's next release has versions close to upstream's, and they run on the hosts' own.
debian_programs() {
  local suite=$HOST_SUITE
  if [[ $1 == testing ]]; then suite=forky; fi
  cached "programs-$1" build_programs "$suite" containerd runc containernetworking-plugins etcd-server etcd-client
}

# These three add a release to the list that is named first, and its images to IMAGES. They read gather_parts' locals.
add_kubernetes() {
  local -n list=$1
  local version=$2 programs
  programs=$(cached "kubernetes-$version" build_kubernetes_programs "$version")
  list+=("$(cached "release-kubernetes-$version" build_kubernetes_release "$programs" "$version")")
  IMAGES+=("$(cached "images-kubernetes-$version" build_kubernetes_images \
    "$small" "$tools" "$coredns" "$programs" "$version" "$(sha256 "$SOURCE/images/start-coredns.sh")")")
}

add_containerd() {
  local -n list=$1
  local series=$2 suite=testing programs
  if [[ $series == 1.7 ]]; then suite=stable; fi
  programs=$(debian_programs "$suite")
  list+=("$(cached "release-containerd-$series" build_containerd_release "$programs")")
}

add_components() {
  local -n list=$1
  local suite=$2 programs
  programs=$(debian_programs "$suite")
  list+=("$(cached "release-components-$suite" build_other_releases "$programs")")
  IMAGES+=("$(cached "images-common-$suite" build_common_images "$small" "$programs")")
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
