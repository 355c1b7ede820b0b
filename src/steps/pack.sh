# shellcheck shell=bash
# pack.sh PATH...: prints those that exist as a base64 archive.
present=()
for path in "$@"; do
    # The system's own trust stores and clock settings are each host's business.
    case ${path%/} in
    /etc/ssl | /etc/ssl/certs* | /etc/pki | /etc/pki/ca-trust* | /etc/pki/tls | /etc/pki/tls/certs*) continue ;;
    /usr/share/* | /usr/local/share/ca-certificates* | /usr/lib* | /etc/localtime | /var/log/*) continue ;;
    esac
    if [[ -e $path ]]; then present+=("${path#/}"); fi
done
((${#present[@]})) || exit 0
# `kubeadm upgrade` leaves copies of etcd's data there.
leave_out=(--exclude etc/kubernetes/tmp --exclude '*.log')
size=$(du -skcL "${leave_out[@]}" -- "${present[@]}" 2>/dev/null | tail -n 1 | cut -f 1) || true
((size < 32768)) || die "the files that the API server mounts are too large to copy: ${present[*]}"
# A link that leads nowhere is only a warning, with the status 1.
{ tar -czh --hard-dereference "${leave_out[@]}" -- "${present[@]}" || (($? == 1)); } | base64 -w 0
