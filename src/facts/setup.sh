# shellcheck shell=bash
# setup.sh ENDPOINT_HOST: prints what an adoption has to know of this host beyond peer.sh.
for unit in kubelet containerd etcd; do
    systemctl is-active --quiet "$unit" || continue
    read -ra paths < <(systemctl show --property FragmentPath,DropInPaths --value "$unit" | tr '\n' ' ')
    files "unit-$unit" "${paths[@]}"
    readlink "$(process "$unit")/exe" | say binary "$unit"
    tr '\0' '\n' <"$(process "$unit")/cmdline" | tail -n +2 | say arguments "$unit"
done
for name in kubeadm kubectl; do
    if have "$name"; then command -v "$name" | say binary "$name"; fi
done
for path in /etc/{default,sysconfig}/kubelet; do
    if grep -qsP '^ *(?!KUBELET_)\w+=' "$path"; then say kubelet-variables "$path" </dev/null; fi
done
kubeadm version -o short 2>/dev/null | say kubeadm -
if have containerd; then
    containerd config dump 2>/dev/null | say containerd -
    ctr oci spec 2>/dev/null | say default-spec -
fi
files manifest /etc/kubernetes/manifests/[!.]*
for path in /etc/kubernetes/* "$(readlink -f /etc/kubernetes/pki)"; do
    if [[ $path != /etc/kubernetes/pki && $path -ef /etc/kubernetes/pki ]]; then say certificates "$path" </dev/null; fi
done
# Only the name of the first provider, as the file holds the key.
path=$(manifest_flag kube-apiserver encryption-provider-config)
if [[ -s $path ]]; then grep -v '^ *#' "$path" | grep -owE 'secretbox|aescbc|aesgcm|kms|identity' | sed -n 1p | say cipher -; fi
timeout "$(scaled 10)" getent ahostsv4 -- "$1" | cut -d ' ' -f 1 | sort -u | say endpoint -
echo complete
