# shellcheck shell=bash
# From a fresh machine to a look at a running cluster, and back.

lab_demo() {
  local inventory=$LAB/inventory/hosts.yaml lab=$SOURCE/lab
  if [[ -z ${KEELWRIGHT_BIN:-} ]]; then
    command -v cargo >/dev/null || die "cargo is not on PATH; under sudo, try: sudo -E env PATH=\"\$PATH\" $0 demo"
    cargo build --locked --manifest-path "$CHECKOUT/Cargo.toml"
  fi
  lab_up "$@" >/dev/null
  # The terminal may be gone by then, and a failed write must not stop the clean-up.
  trap 'say "removing the lab" || exec >/dev/null 2>&1; lab_down' EXIT
  # The machine's own proxy is out of reach from inside.
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

  if [[ -t 0 && -t 1 ]]; then
    "$lab" jump keelwright -i "$inventory"
    if ! "$lab" on cp1 test -e /etc/kubernetes/admin.conf; then
      say "the wizard was closed before it installed anything"
      return
    fi
  else
    "$lab" jump keelwright apply -i "$inventory" --yes
  fi
  "$lab" on cp1 kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes -o wide
}
