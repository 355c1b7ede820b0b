# shellcheck shell=bash
# reconnect.sh [OLD_SERVER NEW_SERVER]: restarts kubelet, and prints the time before that.
if (($#)); then
    config=$(</etc/kubernetes/kubelet.conf)
    (umask 077 && printf '%s\n' "${config/"server: $1"/"server: $2"}" >/etc/kubernetes/kubelet.conf.part)
    flush /etc/kubernetes/kubelet.conf.part
    mv /etc/kubernetes/kubelet.conf{.part,}
fi
systemctl daemon-reload
systemctl stop kubelet
date +%s
restart_kubelet >&2
