# shellcheck shell=bash
# start.sh ENVIRONMENT UNIT DATA_DIR: writes the service's files and starts it afresh.
printf %s "$1" | place /etc/etcd.env 644
printf %s "$2" | place /etc/systemd/system/etcd.service 644
[[ -d $3 ]] || install -d -m 700 "$3"
systemctl daemon-reload
restart_etcd
