# shellcheck shell=bash
# start.sh ENVIRONMENT UNIT DATA_DIR: writes the service's files and starts it afresh.
# It does not wait, as etcd is ready only once a quorum of members has started.
printf %s "$1" | place /etc/etcd.env 644
printf %s "$2" | place /etc/systemd/system/etcd.service 644
[[ -d $3 ]] || install -d -m 700 "$3"
systemctl daemon-reload
systemctl stop etcd
systemctl reset-failed etcd 2>/dev/null || true
systemctl enable --quiet etcd
systemctl start --no-block etcd
