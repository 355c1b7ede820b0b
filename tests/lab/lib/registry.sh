# shellcheck shell=bash
# Turns folders and archives into images in a registry's storage. The registry drops the host from
# an image's name, as a mirror does: registry.k8s.io/pause is kept as pause.

# registry_configuration STORAGE ADDRESS
registry_configuration() {
  cat <<END
version: 0.1
log: {level: warn}
storage:
  filesystem: {rootdirectory: "$1"}
  maintenance: {uploadpurging: {enabled: false}}
http: {addr: "$2", secret: lab}
END
}

# A private network keeps the registry that fills a cache entry off this machine's own.
# open_registry STORAGE; it runs until the builder ends.
open_registry() {
  registry_configuration "$1" 127.0.0.1:5000 >"$WORK/registry.yaml"
  # shellcheck disable=SC2016  # The inner shell expands this.
  unshare --net sh -c 'ip link set lo up && exec docker-registry serve "$0"' "$WORK/registry.yaml" \
    >"$WORK/registry.log" 2>&1 9>&- &
  BUILD_REGISTRY=$!
  trap 'kill "$BUILD_REGISTRY"' EXIT
  wait_until 60 "the registry" grep -qi ':1388 00000000:0000 0A' "/proc/$BUILD_REGISTRY/net/tcp"
}

# push SOURCE NAME:TAG [SKOPEO_OPTION...]
push() {
  nsenter --target "$BUILD_REGISTRY" --net skopeo --insecure-policy copy --quiet \
    --dest-tls-verify=false "${@:3}" "$1" "docker://127.0.0.1:5000/${2#*/}"
}

# Moves a file into the OCI layout being built, and prints its descriptor.
add_blob() {
  local file=$1 type=$2 digest
  digest=$(sha256 "$file")
  jq -nc --arg type "application/vnd.oci.image.$type" --arg digest "sha256:$digest" \
    --argjson size "$(stat -c %s "$file")" '{mediaType: $type, digest: $digest, size: $size}'
  mkdir -p "$WORK/oci/blobs/sha256"
  mv "$file" "$WORK/oci/blobs/sha256/$digest"
}

# layer FOLDER [NAME...]: prints the descriptor of a layer made of FOLDER, or of NAMEs in it.
# Layers are not compressed: the lab is short of CPU, not of bandwidth.
layer() {
  local folder=$1 file
  shift
  file=$(mktemp -p "$WORK")
  tar -c -f "$file" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -C "$folder" "${@:-.}"
  add_blob "$file" layer.v1.tar
}

# program_layer DESTINATION FILE...: a layer with these files in the folder DESTINATION.
program_layer() {
  local stage
  stage=$(mktemp -d -p "$WORK")
  chmod 755 "$stage"
  install -D -m 755 -t "$stage$1" "${@:2}"
  layer "$stage"
}

# image 'NAME:TAG...' CONFIG_JSON LAYER...
image() {
  local names=$1 settings=$2 config manifest name
  shift 2
  jq -s --argjson settings "$settings" --arg arch "$(architecture)" --arg path "PATH=$HOST_PATH" \
    '{architecture: $arch, os: "linux", config: ({Env: [$path]} + $settings),
      rootfs: {type: "layers", diff_ids: map(.digest)}}' <<<"$*" >"$WORK/config"
  config=$(add_blob "$WORK/config" config.v1+json)
  jq -s --argjson config "$config" '{schemaVersion: 2, config: $config, layers: .,
    mediaType: "application/vnd.oci.image.manifest.v1+json"}' <<<"$*" >"$WORK/manifest"
  manifest=$(add_blob "$WORK/manifest" manifest.v1+json)
  jq '{schemaVersion: 2, manifests: [.]}' <<<"$manifest" >"$WORK/oci/index.json"
  echo '{"imageLayoutVersion": "1.0.0"}' >"$WORK/oci/oci-layout"
  for name in $names; do push "oci:$WORK/oci" "$name" --preserve-digests; done
}

# An archive from `docker save`, or from `skopeo copy` to docker-archive:FILE:NAME:TAG.
build_archive_images() {
  local storage=$1 archive=$2 names name
  open_registry "$storage"
  names=$(tar -xOf "$archive" manifest.json | jq -er '.[].RepoTags[]')
  for name in $names; do push "docker-archive:$archive:$name" "$name"; done
}
