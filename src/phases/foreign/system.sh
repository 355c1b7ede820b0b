# shellcheck shell=bash
# system.sh HOSTNAME [KEY=VALUE]...: an empty name leaves the host's own.
if [[ $1 ]]; then
    printf '%s\n' "$1" | place /etc/hostname 644
    hostname -- "$1" 2>/dev/null || hostnamectl set-hostname -- "$1"
fi
for pair in "${@:2}"; do
    key=${pair%%=*}
    echo "${pair#*=}" >"/proc/sys/${key//.//}" || die "cannot set the sysctl $pair"
done
