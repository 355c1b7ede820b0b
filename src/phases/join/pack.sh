# shellcheck shell=bash
# pack.sh PATH...: prints those that exist as a base64 archive.
api_ready || pass_on
present=()
for path in "$@"; do
    # The system's own trust stores and clock settings are each host's business.
    case $path in /etc/ssl | /etc/ssl/certs* | /etc/pki* | /usr/* | /etc/localtime | /var/log/*) continue ;; esac
    if [[ -e $path ]]; then present+=("${path#/}"); fi
done
((${#present[@]})) || exit 0
size=$(du -skcL -- "${present[@]}" | tail -n 1 | cut -f 1)
((size < 32768)) || die "the files that the API server mounts are too large to copy: ${present[*]}"
tar -czh -- "${present[@]}" | base64 -w 0
