# shellcheck shell=bash
# firewall.sh configure|disable firewalld|ufw: the files that hold our rules are already in place.
case $1:$2 in
configure:firewalld)
    firewall-cmd --get-policies >/dev/null 2>&1 || die 'this firewalld is older than 0.9, and has no policies'
    firewall-cmd --check-config
    firewall-cmd --reload
    ;;
configure:ufw) open_ufw ;;
disable:firewalld) systemctl disable --now firewalld ;;
disable:ufw) ufw disable ;;
esac
