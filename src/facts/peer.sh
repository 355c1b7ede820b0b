# shellcheck shell=bash
# Prints how this node is set up, as `KIND NAME BASE64` lines. Changes nothing.
set +e +o pipefail
shopt -s nullglob

say() { printf '%s %s %s\n' "$1" "$2" "$(base64 -w 0)"; }
files() {
    local kind=$1 path
    shift
    while IFS= read -r path; do
        # shellcheck disable=SC2094  # The path is only printed, not written to.
        say "$kind" "$path" <"$path"
    done < <(find -L "$@" -type f -size -256k ! -path '* *' 2>/dev/null)
}
process() { echo "/proc/$(systemctl show --property MainPID --value "$1")"; }

# The running kubelet knows best which of the tools' many files it reads.
flags=$(tr '\0' '\n' <"$(process kubelet)/cmdline" | awk '/^-/ { printf "\n%s", $0; next } NR > 1 { printf "=%s", $0 }')
say kubelet-flags - <<<"$flags"
config=$(sed -n 's/^--config=//p' <<<"$flags" | tail -n 1)
if [[ -s $config ]]; then say kubelet-config - <"$config"; fi
folder=$(sed -n 's/^--config-dir=//p' <<<"$flags" | tail -n 1)
for path in "${folder:-/nonexistent}"/*.conf; do say kubelet-config - <"$path"; done

tr '\0' '\n' <"$(process containerd)/environ" | grep -iE '^(https?|no)_proxy=' | say environment -
files runtime /etc/containerd

manifests=/etc/kubernetes/manifests
if [[ -e $manifests/nginx-proxy.yml ]]; then files proxy $manifests/nginx-proxy.yml /etc/nginx/nginx.conf; fi
if [[ -e $manifests/haproxy.yml ]]; then files proxy $manifests/haproxy.yml /etc/haproxy/haproxy.cfg; fi
files kube-vip $manifests/kube-vip.{yaml,yml}
sed -n 's/^ *- --\([a-z0-9-]*\).*/\1/p' $manifests/kube-apiserver.yaml 2>/dev/null | say api-flags -
echo complete
