# shellcheck shell=bash
# firewall.sh configure|disable firewalld|ufw: the files that hold our rules are already in place.
case $1:$2 in
configure:firewalld)
    if ! said=$(firewall-cmd --get-policies 2>&1); then
        [[ $said != *'unrecognized arguments'* ]] || die 'this firewalld is older than 0.9, and has no policies'
        die "firewall-cmd fails: $said"
    fi
    firewall-cmd --check-config
    firewall-cmd --reload
    ;;
configure:ufw) open_ufw ;;
disable:firewalld) systemctl disable --now firewalld ;;
disable:ufw) ufw disable ;;
esac
