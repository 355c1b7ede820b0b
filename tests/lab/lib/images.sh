# shellcheck shell=bash
# The images that kubeadm and Keelwright pull, assembled from real programs under their upstream names.

# Many hosts share few cores, so threads that spin and early garbage collection only take from the others.
# host/etc has the same for the programs that run outside pods.
THRIFTY_GO='"Env": ["PATH=/usr/local/bin", "GOMAXPROCS=1", "GOGC=400"]'

# The loader and C library that the programs are linked against, and what any process expects to find.
base_layer() {
  local small=$1 stage=$WORK/base name
  mkdir -p "$stage"/{etc,tmp,run,var,usr/bin,usr/sbin}
  chmod 1777 "$stage/tmp"
  ln -s ../run "$stage/var/run"
  cp -a "$small"/usr/lib* "$stage/usr/"
  for name in bin sbin lib lib64; do ln -s "usr/$name" "$stage/$name"; done
  printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >"$stage/etc/passwd"
  layer "$stage"
}

busybox_layer() {
  local busybox=$1/usr/bin/busybox stage=$WORK/busybox applet
  install -D "$busybox" "$stage/usr/bin/busybox"
  for applet in $(busybox_applets "$1"); do
    [[ $applet == busybox ]] || ln -s busybox "$stage/usr/bin/$applet"
  done
  layer "$stage"
}

busybox_applets() {
  local loader=("$1"/usr/lib/*/ld-linux*.so.*)
  "${loader[0]}" --library-path "${loader[0]%/*}" "$1/usr/bin/busybox" --list
}

build_common_images() {
  local storage=$1 small=$2 programs=$3 base etcd_version catatonit
  open_registry "$storage"
  base=$(base_layer "$small")

  catatonit=$(program_layer /usr/bin "$small/usr/bin/catatonit")
  image "$(echo registry.k8s.io/pause:3.{8,9,10,10.1,10.2})" \
    '{"Entrypoint": ["/usr/bin/catatonit", "-P"]}' "$base" "$catatonit"

  image "registry.k8s.io/e2e-test-images/busybox:1.36.1-1 docker.io/library/busybox:latest" \
    '{"Cmd": ["sh"]}' "$base" "$(busybox_layer "$small")"

  etcd_version=$(<"$programs/versions/etcd-server")
  image "registry.k8s.io/etcd:$etcd_version-0 quay.io/coreos/etcd:v$etcd_version" "{$THRIFTY_GO, \"Cmd\": [\"etcd\"]}" \
    "$base" "$(program_layer /usr/local/bin "$programs"/usr/bin/{etcd,etcdctl,etcdutl})"
}

# The last argument only makes the cache notice a new entry point for CoreDNS.
build_kubernetes_images() {
  local storage=$1 small=$2 tools=$3 coredns=$4 programs=$5 version=$6 base program name stage
  open_registry "$storage"
  base=$(base_layer "$small")

  for program in kube-apiserver kube-controller-manager kube-scheduler; do
    image "registry.k8s.io/$program:v$version" "{$THRIFTY_GO}" \
      "$base" "$(program_layer /usr/local/bin "$programs/$program")"
  done

  # Debian makes these links when the package is configured, and we only unpack it.
  stage=$WORK/links
  mkdir -p "$stage/usr/sbin"
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$stage/usr/sbin/$name"; done
  image "registry.k8s.io/kube-proxy:v$version" '{}' "$base" "$(layer "$tools" usr etc)" \
    "$(layer "$stage")" "$(program_layer /usr/local/bin "$programs/kube-proxy")"

  name=$("$programs/kubeadm" config images list --kubernetes-version "$version" | grep /coredns:)
  image "$name registry.k8s.io/coredns/coredns:v$COREDNS_VERSION" '{"Entrypoint": ["/start-coredns.sh"]}' \
    "$base" "$(busybox_layer "$small")" "$(program_layer / "$coredns/coredns" "$SOURCE/images/start-coredns.sh")"
}
