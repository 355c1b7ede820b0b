# shellcheck shell=bash
# resolver.sh PATH TEXT
[[ ! -L $1 ]] || die "$1 is a link, so something else writes it"
printf %s "$2" | place "$1" 644
if [[ $1 == /etc/systemd/* ]]; then systemctl restart systemd-resolved; fi
