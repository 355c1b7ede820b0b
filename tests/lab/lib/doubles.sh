# shellcheck shell=bash
# Images of the test doubles. A real image of the same name in KEELWRIGHT_LAB_IMAGES takes their place.

# double_layer PROGRAM SCRIPT: a layer in which /PROGRAM is that double.
double_layer() {
  local stage
  stage=$(mktemp -d -p "$WORK")
  chmod 755 "$stage"
  install -m 755 "$SOURCE/doubles/$2" "$stage/$1"
  install -m 644 "$SOURCE/doubles/kube_api.py" "$stage/"
  layer "$stage"
}

# The last argument only makes the cache notice a change to the doubles.
build_double_images() {
  local storage=$1 small=$2 python=$3 base shell runtime provider=kube-vip-cloud-provider
  open_registry "$storage"
  base=$(base_layer "$small")
  shell=$(busybox_layer "$small")
  runtime=$(layer "$python" usr etc)

  image "$(echo ghcr.io/kube-vip/kube-vip:v{1.2.3,1.1.2,1.0.4,0.9.2,0.8.10})" '{"Entrypoint": ["/kube-vip"]}' \
    "$base" "$shell" "$runtime" "$(double_layer kube-vip kube_vip.py)"
  image "ghcr.io/kube-vip/$provider:v0.0.12" "{\"Cmd\": [\"/$provider\"]}" \
    "$base" "$shell" "$runtime" "$(double_layer "$provider" cloud_provider.py)"
  image "ghcr.io/kube-vip/$provider:v0.0.9" "{\"Cmd\": [\"/$provider\"]}" \
    "$base" "$shell" "$(double_layer "$provider" crashing-provider.sh)"
}
