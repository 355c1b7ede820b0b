# shellcheck shell=bash
# For scripts that start or stop what runs on a node.

cri_ready() {
    local plugins
    plugins=$(timeout "$(scaled 5)" ctr plugins ls 2>/dev/null) && grep -qE '^io.containerd.grpc.v1 +cri .* ok' <<<"$plugins"
}

kubelet_ready() {
    local answer
    # shellcheck disable=SC2016
    answer=$(timeout "$(scaled 3)" bash -c 'exec 3<>/dev/tcp/127.0.0.1/10248 && printf "GET /healthz HTTP/1.0\r\n\r\n" >&3 && head -n 1 <&3' 2>/dev/null)
    [[ $answer == *' 200 '* ]]
}

# restart_service UNIT TEST COMPLAINT
restart_service() {
    lift_start_limit "$1"
    if ! systemctl restart "$1" || ! await 40 "$2"; then
        journalctl --unit "$1" --lines 15 --no-pager --output cat | cut -c -400
        die "$3"
    fi
}

restart_containerd() {
    restart_service containerd cri_ready 'containerd does not serve the CRI'
}

restart_kubelet() {
    restart_service kubelet kubelet_ready 'kubelet does not start'
}

# The files under /proc by which kube-vip's processes are known.
kube_vip_processes() {
    grep -lszE '^(vip_nodename|vip_arp|cp_enable)=' /proc/[0-9]*/environ || true
}

kube_vip_has_ended() {
    [[ -z $(kube_vip_processes) ]]
}

has_ended() {
    [[ ! -d /proc/$1 ]]
}

# end_process SECONDS ID...: asks each to end, and kills it after that long.
end_process() {
    local process
    for process in "${@:2}"; do
        kill "$process" 2>/dev/null || continue
        await "$1" has_ended "$process" || kill -KILL "$process" 2>/dev/null || true
    done
}

end_kube_vip() {
    local file
    for file in $(kube_vip_processes); do end_process 10 "${file//[^0-9]/}"; done
}

# end_in_order NAME...: ends those static pods while kubelet is stopped. It would end them all at once, and the API
# server would then stall its requests for half a minute without its etcd.
end_in_order() {
    local name notice=
    for name in kube-apiserver kube-controller-manager kube-scheduler etcd; do
        [[ " $* " == *" $name "* ]] || continue
        # The API server would wait a minute for its watches.
        end_process "$([[ $name == etcd ]] && echo 15 || echo 2)" "$(process_of "$name")"
        # At a closed port, a balancer tries another server at once. It waits for a time-out if the host has gone silent,
        # or if a new API server listens and does not answer yet. So the port stays closed for the three checks, a second
        # apart, after which HAProxy sends nothing here.
        if [[ $name == kube-apiserver ]]; then sleep 4 & notice=$!; fi
    done
    [[ -z $notice ]] || wait "$notice"
}

# For a host with kubelet stopped. kube-vip goes first, as it needs the API server to give up its lease.
end_control_plane() {
    end_kube_vip
    end_in_order kube-apiserver kube-controller-manager kube-scheduler "$([[ ! -e /etc/kubernetes/manifests/etcd.yaml ]] || echo etcd)"
}
