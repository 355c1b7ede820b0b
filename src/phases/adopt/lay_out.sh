# shellcheck shell=bash
# lay_out.sh ENCRYPTION_CONFIG [NAME PATH]...: puts the certificates, the binaries and the encryption configuration, if
# one is named, where Keelwright has them. Nothing that runs notices: every old path still leads to the same bytes.
pki=/etc/kubernetes/pki
at_boot=/etc/tmpfiles.d/keelwright-adoption.conf

if [[ -L $pki ]]; then
    theirs=$(readlink -f "$pki")
    # Between the three commands, one of the two paths is missing. A dropped link must not end them, and after a
    # power cut, systemd makes the missing one a link to the other before kubelet starts.
    mkdir -p "${at_boot%/*}"
    printf 'L "%s" - - - - %s\n' "$pki" "$theirs" "$theirs" "$pki" >"$at_boot"
    flush "$at_boot"
    # shellcheck disable=SC2016
    setsid --wait bash -ec 'rm "$1"; mv -T "$2" "$1"; ln -s "$1" "$2"' - "$pki" "$theirs"
fi
rm -f "$at_boot"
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
