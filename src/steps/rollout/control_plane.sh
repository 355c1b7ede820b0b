# shellcheck shell=bash disable=SC2154
# For change.sh, with the node's name as its argument. Tasks: each static pod to restart, `certificate`,
# `kube-proxy`, `renew` for all of kubeadm's certificates, and `step-aside`. With `upgrade`, etcd restarts only if
# its manifest changes, and the cluster's copy of the configuration is left until every control plane has the release.
# With `in-order`, kubelet is stopped while we end the old pods in order.
pki=/etc/kubernetes/pki
components=(etcd kube-apiserver kube-controller-manager kube-scheduler)
declare -A before started

# The ids of a pod's running containers, by the container's name.
running() {
    ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" { print $1 }' 2>/dev/null |
        grep -xFf <(ctr -n k8s.io containers ls -q "labels.\"io.kubernetes.container.name\"==$1,labels.\"io.kubernetes.pod.namespace\"==kube-system") || true
}

is_running() {
    [[ -n $(running "$1") ]]
}

# is_replaced NAME: another container runs, and still does a moment later.
is_replaced() {
    local now
    now=$(running "$1")
    [[ -n $now && $now != "${before[$1]}" ]] && sleep 3 && [[ $(running "$1") == "$now" ]]
}

# keeps_crashing NAME: since our change it has refused its flags, or has been started four times.
keeps_crashing() {
    local logs
    mapfile -t logs < <(new_logs "$1")
    ((${#logs[@]} >= 4)) || grep -qsE ' F (Error: |flag provided but not defined)' /dev/null "${logs[@]}"
}

is_decided() {
    keeps_crashing "$1" || is_replaced "$1"
}

await_new() {
    echo "waiting for $1 to come back"
    if ! await 150 is_decided "$1" || keeps_crashing "$1"; then
        new_logs "$1" | xargs -r tail -qn 3 2>/dev/null || true
        die "$1 does not come back"
    fi
}

has_started() {
    started[$1]=$(running "$1")
    [[ ${started[$1]} && ${started[$1]} != "${before[$1]}" ]] || keeps_crashing "$1"
}

# await_all NAME...: as await_new, with one pause for all of them.
await_all() {
    local name
    for name; do
        echo "waiting for $name to come back"
        await 30 has_started "$name" || break
    done
    sleep 3
    for name; do
        [[ ${started[$name]:-} && ${started[$name]} != "${before[$name]}" && $(running "$name") == "${started[$name]}" ]] || await_new "$name"
        pass_point_of_no_return
    done
}

take_note() {
    local name
    for name in "${components[@]}" kube-proxy; do
        if ! has_task "$name"; then continue; fi
        before[$name]=$(running "$name")
        # Now, as another kubeadm would take it for an edit by hand.
        if [[ $name != kube-proxy ]]; then remember "$manifests/$name.yaml"; fi
        [[ -e $dir/first-$name ]] || echo "${before[$name]}" >"$dir/first-$name"
    done
    note_old_logs
}

stop_container() {
    if [[ -n ${before[$1]} ]]; then ctr -n k8s.io tasks kill "${before[$1]}" 2>/dev/null || true; fi
}

has_old_api_closed() {
    ! api_listens || [[ $(running kube-apiserver) != "${before[kube-apiserver]}" ]]
}

# An API server that has stopped listening waits for its watches, which do not end, until kubelet kills it
# half a minute later. Its successor cannot start until then.
end_old_api_server() {
    [[ -n ${before[kube-apiserver]:-} ]] && await 40 has_old_api_closed || return 0
    # For the requests in flight.
    sleep "$(scaled 3)"
    ctr -n k8s.io tasks kill --signal KILL "${before[kube-apiserver]}" 2>/dev/null || true
}

# kubeadm keeps a certificate that exists, so the new one is made beside copies of the CA.
renew_certificate() {
    local work=/run/keelwright/pki file
    rm -rf "$work"
    install -d -m 700 "$work"
    cp "$pki"/ca.{crt,key} "$work"
    sed -e "s,^kind: ClusterConfiguration$,&\ncertificatesDir: $work," \
        -e "s,^  \"kind\": \"ClusterConfiguration\",&\, \"certificatesDir\": \"$work\"," "$(whole_config)" >"$work/config.yaml"
    kubeadm init phase certs apiserver --config "$work/config.yaml"
    [[ -s $work/apiserver.crt ]] || die 'kubeadm made no certificate'
    for file in apiserver.{key,crt}; do remember "$pki/$file"; done
    for file in apiserver.{key,crt}; do replace "$work/$file" "$pki/$file"; done
    rm -rf "$work"
}

kube_proxy_settings() {
    kc get -n kube-system configmap/kube-proxy -o 'jsonpath={.data}'
}

has_kube_proxy_changed() {
    local now
    [[ -s $dir/kube-proxy.json ]] || return 1
    now=$(kube_proxy_settings) || die "kube-proxy's settings cannot be read"
    [[ $now != "$(<"$dir/kube-proxy.json")" ]]
}

# A pod that was restarted for a change that has been given up since must restart again.
is_kube_proxy_outdated() {
    has_kube_proxy_changed || [[ -e $dir/kube-proxy-restarted ]]
}

restart_own_kube_proxy() {
    touch "$dir/kube-proxy-restarted"
    flush "$dir/kube-proxy-restarted"
    kc delete pods -n kube-system -l k8s-app=kube-proxy --field-selector "spec.nodeName=$argument" --wait=false
    await_new kube-proxy
}

# kube_proxies [OPTION...]: each pod's name, its node, and whether it is Ready.
kube_proxies() {
    kc get pods -n kube-system -l k8s-app=kube-proxy "$@" \
        -o 'jsonpath={range .items[*]}{.metadata.name} {.spec.nodeName} {.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}'
}

has_ready_kube_proxy() {
    [[ $(kube_proxies --field-selector "spec.nodeName=$1") == *' True'* ]]
}

# The DaemonSet's own rolling update would wait for ever at a node that is down.
restart_other_kube_proxies() {
    local pods pod node is_ready
    pods=$(kube_proxies)
    while read -r pod node is_ready; do
        [[ $node && $node != "$argument" ]] || continue
        if [[ $is_ready != True ]]; then
            kc delete pod -n kube-system "$pod" --ignore-not-found --wait=false
            continue
        fi
        echo "waiting for kube-proxy to restart on $node"
        kc delete pod -n kube-system "$pod" --ignore-not-found --timeout "$(scaled 2)m"
        await 300 has_ready_kube_proxy "$node" || die "kube-proxy does not come back on $node"
    done <<<"$pods"
}

# kubeadm rewrites a member's first peers, which only a new member reads.
is_etcd_unchanged() {
    cmp -s "$manifests/etcd.yaml" "$dir/before$manifests/etcd.yaml" &&
        cmp -s <(grep -v -e initial-cluster -e creationTimestamp "$manifests/etcd.yaml") \
            <(grep -v -e initial-cluster -e creationTimestamp "$dir/rendered/etcd.yaml")
}

start() {
    local name restarted=()
    render_static_pods "$dir/rendered" <"$(whole_config)"
    if has_task certificate; then renew_certificate; fi
    if has_task renew; then renew_kubeadms "$(whole_config)"; fi
    step_aside
    if has_task in-order; then systemctl stop kubelet; fi
    for name in "${components[@]}"; do
        if ! has_task "$name" || { [[ $name == etcd ]] && has_task upgrade && is_etcd_unchanged; }; then continue; fi
        [[ -s $dir/rendered/$name.yaml ]] || die "kubeadm made no manifest for $name"
        restarted+=("$name")
        replace "$dir/rendered/$name.yaml" "$manifests/$name.yaml"
        # A file that it reads has changed instead, such as the audit policy.
        has_task in-order || has_changed "$manifests/$name.yaml" || stop_container "$name"
    done
    if has_task in-order; then
        end_in_order "${restarted[@]}"
        # A new kubelet also reconnects to the API server without backing off.
        restart_kubelet
    else
        end_old_api_server
    fi
    if ((${#restarted[@]})); then await_all "${restarted[@]}"; fi
    await 120 api_ready || die 'the API server is not ready'
    # It reads admin.conf only as it starts.
    if has_task renew; then end_kube_vip; fi
    step_in
    has_task kube-proxy || return 0
    if [[ ! -s $dir/kube-proxy.json ]]; then
        kube_proxy_settings >"$dir/kube-proxy.part"
        flush "$dir/kube-proxy.part"
        mv "$dir/kube-proxy.part" "$dir/kube-proxy.json"
    fi
    kubeadm init phase addon kube-proxy --config "$(whole_config)"
    if is_kube_proxy_outdated; then restart_own_kube_proxy; fi
}

# The container from before the change may never have been replaced.
is_back() {
    if [[ -n ${before[$1]} && ${before[$1]} == "$(<"$dir/first-$1")" ]]; then is_running "$1"; else is_replaced "$1"; fi
}

are_all_back() {
    local name
    for name in "$@"; do is_back "$name" || return; done
    api_ready
}

start_again() {
    local name restored=()
    for name in "${components[@]}"; do
        if ! has_task "$name"; then continue; fi
        if has_changed "$manifests/$name.yaml"; then
            restored+=("$name")
        elif [[ $name == kube-apiserver && ${changed[*]} == */etc/kubernetes/audit/* ]]; then
            restored+=("$name")
            stop_container "$name"
        fi
    done
    systemctl start kubelet
    # Only a new kubelet forgets its back-off.
    if ! await 60 are_all_back "${restored[@]}"; then
        restart_kubelet
        await 120 are_all_back "${restored[@]}" || die 'the control plane does not come back with its old settings'
    fi
    step_in
    if is_kube_proxy_outdated; then
        printf '{"data": %s}' "$(<"$dir/kube-proxy.json")" |
            kc patch -n kube-system configmap/kube-proxy --type merge --patch-file /dev/stdin
        restart_own_kube_proxy
        if [[ -e $dir/kube-proxy-spread ]]; then restart_other_kube_proxies; fi
    fi
}

# What the whole cluster shares changes only once this host has proved it.
finish() {
    has_task upgrade || kubeadm init phase upload-config kubeadm --config "$(whole_config)"
    if is_kube_proxy_outdated; then
        touch "$dir/kube-proxy-spread"
        flush "$dir/kube-proxy-spread"
        restart_other_kube_proxies
    fi
}
