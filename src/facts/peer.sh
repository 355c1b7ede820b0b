# shellcheck shell=bash
# Prints how this node is set up.

# The running kubelet knows best which of the tools' many files it reads.
flags=$(tr '\0' '\n' <"$(process kubelet)/cmdline" | awk '/^-/ { printf "\n%s", $0; next } NR > 1 { printf "=%s", $0 }')
say kubelet-flags - <<<"$flags"
config=$(sed -n 's/^--config=//p' <<<"$flags" | tail -n 1)
if [[ -s $config ]]; then say kubelet-config - <"$config"; fi
folder=$(sed -n 's/^--config-dir=//p' <<<"$flags" | tail -n 1)
for path in "${folder:-/nonexistent}"/*.conf; do say kubelet-config - <"$path"; done

tr '\0' '\n' <"$(process containerd)/environ" | grep -iE '^(https?|no)_proxy=' | say environment -
files runtime /etc/containerd
systemctl show --property LimitNOFILE,LimitNOFILESoft,LimitNPROC,LimitCORE,LimitMEMLOCK containerd | say limits -

# What the system is told at boot, a setting a line.
{
    sed -nE 's/^[[:space:]]*-?([a-z][^=[:space:]]*)[[:space:]]*=[[:space:]]*(.*[^[:space:]]).*/sysctl \1=\2/p' \
        /dev/null /etc/sysctl.d/*.conf /etc/sysctl.con[f]
    sed -nE 's/^([a-z][a-z0-9_-]*)[[:space:]]*$/module \1/p' /dev/null /etc/modules-load.d/*.conf
    for path in /etc/systemd/system/{kubelet,containerd}.service.d/*.conf /etc/kubernetes/manifests/* \
        /etc/NetworkManager/conf.d/dns.con[f] /etc/dhcp/dhclient-exit-hooks.d/zdnsupdat[e]; do echo "file $path"; done
} 2>/dev/null | say system -
files resolver /etc/systemd/resolved.conf.d/kubespray.conf
if [[ ! -L /etc/resolv.conf ]] && grep -qs '^# Ansible entries BEGIN' /etc/resolv.conf; then files resolver /etc/resolv.conf; fi

manifests=/etc/kubernetes/manifests
if [[ -e $manifests/nginx-proxy.yml ]]; then files proxy $manifests/nginx-proxy.yml /etc/nginx/nginx.conf; fi
if [[ -e $manifests/haproxy.yml ]]; then files proxy $manifests/haproxy.yml /etc/haproxy/haproxy.cfg; fi
files kube-vip $manifests/kube-vip.{yaml,yml}
sed -n 's/^ *- --\([a-z0-9-]*\).*/\1/p' $manifests/kube-apiserver.yaml 2>/dev/null | say api-flags -
echo complete
