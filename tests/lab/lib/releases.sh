# shellcheck shell=bash
# The file mirror: real programs, packed and placed as their upstream release sites have them.
# Each builder leaves the files in FOLDER/mirror and the inventory's lines for them in FOLDER/variables.

NODE_PROGRAMS=(kubeadm kubelet kubectl)
IMAGE_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kube-proxy)
COREDNS_VERSION=1.8.4

architecture() { dpkg --print-architecture; }

# from_conda FOLDER 'PROGRAM...' PACKAGE...
from_conda() {
  local folder=$1 programs=$2 program
  shift 2
  MAMBA_ROOT_PREFIX=$WORK/mamba micromamba create -q -y -p "$WORK/conda" --no-deps -c conda-forge "$@"
  for program in $programs; do install -m 755 "$WORK/conda/bin/$program" "$folder/"; done
}

build_kubernetes_programs() {
  local folder=$1 version=$2 program
  if command -v micromamba >/dev/null; then
    from_conda "$folder" "${NODE_PROGRAMS[*]} ${IMAGE_PROGRAMS[*]}" \
      "kubernetes-"{server,node,client}"=$version"
    return
  fi
  for program in "${NODE_PROGRAMS[@]}" "${IMAGE_PROGRAMS[@]}"; do
    curl -fsSL --retry 3 -o "$folder/$program" \
      "https://dl.k8s.io/release/v$version/bin/linux/$(architecture)/$program"
    chmod 755 "$folder/$program"
  done
}

build_coredns_program() {
  local folder=$1 v=$COREDNS_VERSION
  if command -v micromamba >/dev/null; then
    from_conda "$folder" coredns "coredns=$v"
    return
  fi
  curl -fsSL --retry 3 \
    "https://github.com/coredns/coredns/releases/download/v$v/coredns_${v}_linux_$(architecture).tgz" |
    tar -xz -C "$folder" coredns
}

# variable FOLDER NAME VALUE
variable() { echo "$2: $3" >>"$1/variables"; }

# github_release FOLDER OWNER/PROJECT VERSION: makes the release's folder and enters it.
github_release() {
  local path=$1/mirror/github.com/$2/releases/download/v$3
  mkdir -p "$path"
  cd "$path" || return
}

# pack ARCHIVE FOLDER NAME...
pack() { tar -c -C "$2" "${@:3}" | gzip -1 >"$1"; }

build_kubernetes_release() {
  local folder=$1 programs=$2 version=$3 path program
  path=$folder/mirror/dl.k8s.io/release/v$version/bin/linux/$(architecture)
  mkdir -p "$path"
  variable "$folder" kube_version "$version"
  for program in "${NODE_PROGRAMS[@]}"; do
    ln "$programs/$program" "$path/"
    printf %s "$(sha256 "$path/$program")" >"$path/$program.sha256"
    variable "$folder" "${program}_binary_checksum" "sha256:$(<"$path/$program.sha256")"
  done
}

build_containerd_release() {
  local folder=$1 programs=$2 version archive
  version=$(<"$programs/versions/containerd")
  archive=containerd-$version-linux-$(architecture).tar.gz
  github_release "$folder" containerd/containerd "$version"
  pack "$archive" "$programs/usr" bin/{containerd,containerd-shim-runc-v2,ctr}
  sha256sum "$archive" >"$archive.sha256sum"
  variable "$folder" containerd_version "$version"
  variable "$folder" containerd_archive_checksum "sha256:$(sha256 "$archive")"
}

build_other_releases() {
  local folder=$1 programs=$2 arch version file
  arch=$(architecture)

  version=$(<"$programs/versions/runc")
  github_release "$folder" opencontainers/runc "$version"
  cp "$programs/usr/sbin/runc" "runc.$arch"
  # Upstream's list is clear-signed, so a reader has to skip its header.
  printf -- '-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n%s\n' "$(sha256sum "runc.$arch")" >runc.sha256sum
  variable "$folder" runc_version "$version"
  variable "$folder" runc_binary_checksum "sha256:$(sha256 "runc.$arch")"

  version=$(<"$programs/versions/containernetworking-plugins")
  file=cni-plugins-linux-$arch-v$version.tgz
  github_release "$folder" containernetworking/plugins "$version"
  pack "$file" "$programs/usr/lib/cni" .
  sha256sum "$file" >"$file.sha256"
  variable "$folder" cni_version "$version"
  variable "$folder" cni_binary_checksum "sha256:$(sha256 "$file")"

  version=$(<"$programs/versions/etcd-server")
  file=etcd-v$version-linux-$arch
  github_release "$folder" etcd-io/etcd "$version"
  mkdir "$WORK/$file"
  cp "$programs"/usr/bin/{etcd,etcdctl,etcdutl} "$WORK/$file/"
  pack "$file.tar.gz" "$WORK" "$file"
  sha256sum "$file.tar.gz" >SHA256SUMS
  variable "$folder" etcd_version "$version"
  variable "$folder" etcd_binary_checksum "sha256:$(sha256 "$file.tar.gz")"
  # With its default tag, kubeadm would pass this etcd the flags of a newer one.
  variable "$folder" etcd_image_tag "$version-0"
}

build_helm_release() {
  local folder=$1 version=$2 platform archive
  platform=linux-$(architecture)
  archive=$folder/mirror/get.helm.sh/helm-v$version-$platform.tar.gz
  mkdir -p "${archive%/*}" "$WORK/$platform"
  if command -v micromamba >/dev/null; then
    from_conda "$WORK/$platform" helm "kubernetes-helm=$version"
    pack "$archive" "$WORK" "$platform"
  else
    curl -fsSL --retry 3 -o "$archive" "https://get.helm.sh/${archive##*/}"
  fi
  variable "$folder" helm_version "$version"
  variable "$folder" helm_archive_checksum "sha256:$(sha256 "$archive")"
}

# Upstream's manifests are other people's files, so they are served from the test data where it is present.
# publish_manifests MIRROR_FOLDER
publish_manifests() {
  local data=${KEELWRIGHT_TEST_DATA:-$CHECKOUT/../shared/data} file project tag path
  for file in "$data"/manifests/*/*/*; do
    IFS=/ read -r project tag _ <<<"${file#"$data/manifests/"}"
    case $project in
      calico) path=projectcalico/calico/$tag/manifests ;;
      flannel) path=flannel-io/flannel/$tag/Documentation ;;
      metallb) path=metallb/metallb/$tag/config/manifests ;;
      kube-vip-cloud-provider) path=kube-vip/kube-vip-cloud-provider/$tag/manifest ;;
      *) continue ;;
    esac
    install -D -m 644 "$file" "$1/raw.githubusercontent.com/$path/${file##*/}"
  done
}
