# shellcheck shell=bash
# use_proxy.sh URL: once an API server answers through this node's proxy, kubelet uses that.
server=$1

answers() {
    local answer
    # shellcheck disable=SC2016
    answer=$(timeout "$(scaled 5)" bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && printf "GET / HTTP/1.0\r\n\r\n" >&3 && cat <&3' "${server##*:}" 2>/dev/null) || true
    [[ $answer == *'HTTP request to an HTTPS server'* ]]
}

await 180 answers || die "no API server answers through this node's proxy at $server"
SERVER=$server awk '$1 == "server:" { sub(/server:.*/, "server: "); $0 = $0 ENVIRON["SERVER"] } 1' /etc/kubernetes/kubelet.conf |
    (umask 077 && cat >/etc/kubernetes/.kubelet.conf.part)
flush /etc/kubernetes/.kubelet.conf.part
mv /etc/kubernetes/.kubelet.conf.part /etc/kubernetes/kubelet.conf
systemctl restart kubelet
