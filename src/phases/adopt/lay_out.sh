# shellcheck shell=bash
# lay_out.sh ENCRYPTION_CONFIG [NAME PATH]...: puts the certificates, the binaries and the encryption configuration, if
# one is named, where Keelwright has them. Nothing that runs notices: every old path still leads to the same bytes.
pki=/etc/kubernetes/pki

if [[ -L $pki ]]; then
    # Between these, one of the two paths is missing, so a dropped link must not end them.
    # shellcheck disable=SC2016
    setsid --wait bash -ec 'ln -sfn "$1" "$2.link"; rm "$1"; mv -T "$2" "$1"; mv -T "$2.link" "$2"' - "$pki" "$(readlink -f "$pki")"
fi
if [[ $1 ]]; then place /etc/kubernetes/encryption/config.yaml 600 <"$1"; fi
shift
while (($#)); do
    from=$2
    # The package may have been upgraded since it started.
    if [[ $1 == kubelet ]]; then from=/proc/$(systemctl show --property MainPID --value kubelet)/exe; fi
    place "/usr/local/bin/$1" 755 <"$from"
    shift 2
done
mkdir -p /etc/keelwright/patches
