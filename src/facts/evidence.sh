# shellcheck shell=bash
# Prints evidence for a diagnosis, and changes nothing. The rules match the lines that begin `keelwright:`.
endpoint_host=$1 endpoint_port=$2 since=$3
set +e +o pipefail

# Longer than a VIP takes to move, and shorter than anybody wants to wait.
patience=$(scaled 15)

section() {
    [[ -z $2 ]] || printf '==> %s <==\n%s\n' "$1" "$2"
}

unit_journal() {
    journalctl --quiet --no-pager --output short-iso --unit "$1" --since "@$since" --lines 400 2>/dev/null |
        grep -Ev ' I[0-9]{4} [0-9:.]+ |level=info' | tail -n 60 | cut -c 1-2000
}

# Prints why a TCP connection fails, and nothing if it succeeds.
connect_error() {
    local said
    # shellcheck disable=SC2016  # The inner shell expands these.
    said=$(timeout "$(scaled 2)" bash -c 'exec 3<>"/dev/tcp/$1/$2"' - "$1" "$2" 2>&1)
    case $? in
        0) ;;
        124) echo "the connection times out" ;;
        *) echo "${said##*: }" ;;
    esac
}

# Prints for how many seconds `kubeadm join` has run, if it does.
join_age() {
    local process words stat uptime
    while read -r process; do
        mapfile -d '' words <"${process%/comm}/cmdline"
        [[ ${words[1]:-} == join ]] || continue
        read -ra stat <"${process%/comm}/stat"
        read -r uptime _ </proc/uptime
        echo $((${uptime%.*} - stat[21] / $(getconf CLK_TCK)))
        return
    done < <(grep -lsx kubeadm /proc/[0-9]*/comm)
}

endpoint_path() {
    local endpoint=$endpoint_host:$endpoint_port why age
    if [[ ! $endpoint_host =~ ^[0-9.]+$|: ]]; then
        why=$(timeout "$(scaled 4)" getent ahosts "$endpoint_host")
        case $? in
            0) echo "$endpoint_host resolves to ${why%% *}" ;;
            124) echo "the lookup of $endpoint_host times out" && return ;;
            *) echo "keelwright: the endpoint name $endpoint_host does not resolve" && return ;;
        esac
    fi
    why=$(connect_error "$endpoint_host" "$endpoint_port")
    if [[ -z $why ]] && have curl; then
        curl --silent --insecure --max-time "$(scaled 3)" --output /dev/null "https://$endpoint/livez"
        case $? in
            28) echo "TCP to $endpoint connects, and TLS gets no answer" && return ;;
            35 | 52 | 56) why="it accepts the connection and closes it" ;;
        esac
    fi
    if [[ -z $why ]]; then
        echo "$endpoint answers"
        return
    fi
    age=$(join_age 2>/dev/null)
    # Once kubeadm has written a kubeconfig the endpoint has answered, and may only be moving.
    if [[ -n $age && ! -e /etc/kubernetes/bootstrap-kubelet.conf && ! -e /etc/kubernetes/kubelet.conf ]]; then
        if ((age >= patience)); then
            echo "keelwright: kubeadm join has waited $age s for $endpoint: $why"
        else
            echo "keelwright: the joining host gets no answer from $endpoint: $why"
        fi
    elif own_api_listens; then
        echo "keelwright: the API server answers here, but $endpoint does not: $why"
    else
        echo "keelwright: no answer from $endpoint: $why"
    fi
}

own_api_listens() {
    [[ -e /etc/kubernetes/manifests/kube-apiserver.yaml ]] && ss -Hltnp | grep -q '"kube-apiserver"'
}

for unit in kubelet containerd etcd keelwright-haproxy keelwright-keepalived; do
    section "journal of $unit" "$(unit_journal "$unit")"
done
while read -r log; do
    section "$log" "$(tail -n 200 "$log" | grep -Ev ' F I[0-9]{4} |"level":"info"' | tail -n 15 | cut -c 1-2000)"
    # A program that refuses a flag says so first, and then prints pages of usage.
    head -n 5 "$log" | grep -E 'unknown flag|flag provided but not defined|invalid (value|argument)'
done < <(find /var/log/pods/{kube-system,kube-flannel,metallb-system}_* -name '*.log' -newermt "@$since" 2>/dev/null | sort | head -n 40)
section "path to the endpoint" "$(endpoint_path)"
exit 0
