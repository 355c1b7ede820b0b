# shellcheck shell=bash disable=SC2154
# Prints how this member of a cluster is, whoever built it.
kube=/etc/kubernetes
section time-first && date +%s.%N
find_processes

ask_api() {
    section readyz
    have kubectl || { echo 'kubectl is not installed' && return; }
    for kubeconfig in "$kube"/{admin,super-admin}.conf; do
        [[ -s $kubeconfig ]] || continue
        said=$(own_kubectl get --raw '/readyz?verbose' 2>&1)
        status=$?
        [[ $said == *'must be logged in'* ]] || break
    done
    ((${status:-1} != 124)) || said='it does not answer'
    printf '%s\n' "${said-$kube/admin.conf is missing}"
    section kubeconfig-used "$kubeconfig"
}

ask_etcd() {
    section "$1"
    etcd_ctl_at "${pids[etcd]}" "${@:2}" --command-timeout "$(scaled 3)s" -w json
}

# configured KEY: the strings that containerd's configuration has under that key.
configured() {
    local line values
    while read -r line; do
        [[ $line =~ ^$1\ =\ (.*) ]] || continue
        IFS=$'][\'", ' read -ra values < <(printf '%s\n' "${BASH_REMATCH[1]}")
        for line in "${values[@]}"; do [[ -z $line ]] || echo "$line"; done
    done < <(printf '%s\n' "$dump")
}

# One that is slow to say its version runs all the same.
runs() {
    timeout "$(scaled 3)" "$@" &>/dev/null
    (($? == 0 || $? == 124))
}

# Of the plugins, only those are tried whose names are in a configuration.
show_network_files() {
    local directory file configs=
    for directory in ${1:-/etc/cni/net.d}; do configs+=$(show cni-config "$directory"/*.{conf,conflist,json})$'\n'; done
    printf %s "$configs"
    section cni-plugins
    for directory in ${2:-/opt/cni/bin /usr/lib/cni /usr/libexec/cni}; do
        for file in "$directory"/*; do
            [[ $configs == *"\"${file##*/}\""* && -s $file ]] && CNI_COMMAND=VERSION runs "$file" && echo "${file##*/}"
        done
    done
}

ask_containerd() {
    local words=() arguments=() at binary=containerd
    if [[ ${pids[containerd]:-} ]]; then
        binary=/proc/${pids[containerd]}/exe
        mapfile -d '' words <"/proc/${pids[containerd]}/cmdline"
    fi
    for at in "${!words[@]}"; do
        case ${words[at]} in
        --config | -c) arguments=(--config "${words[at + 1]}") ;;
        --config=*) arguments=("${words[at]}") ;;
        esac
    done
    if ! dump=$(timeout "$(scaled 5)" "$binary" "${arguments[@]}" config dump 2>&1); then
        section containerd-config-error && printf '%s\n' "${dump##*$'\n'}"
        show_network_files
        return
    fi
    section containerd-config
    printf '%s\n' "$dump" | grep -E '^ *(\[|(root|disabled_plugins|sandbox|sandbox_image|config_path|default_runtime_name|runtime_type|runtime_path|BinaryName|SystemdCgroup) = )'
    section runtime-binaries
    for binary in runc containerd-shim-runc-v2 $(configured BinaryName); do
        if [[ $binary == *shim* ]]; then runs "$binary" -v; else runs "$binary" --version; fi && echo "$binary"
    done
    show_network_files "$(configured conf_dir)" "$(configured 'bin_di[rs]*')"
    disks "$(configured root)"
}

ask_ctr() {
    section "$1"
    timeout "$(scaled 5)" ctr -n k8s.io "${@:2}"
    echo "status $?"
}

disks() {
    local path
    for path; do
        [[ -d $path ]] || continue
        section disk "$path"
        timeout "$(scaled 3)" df -k --output=size,avail,itotal,iavail,target "$path"
        [[ -w $path ]] || echo read-only
    done
}

ask_kubelet() {
    section kubelet-health
    http_get http://127.0.0.1:10248/healthz
}

etcd_dir=
[[ ${pids[kube-apiserver]:-} ]] && begin ask_api
if [[ ${pids[etcd]:-} ]]; then
    begin ask_etcd etcd-status endpoint status
    begin ask_etcd etcd-members member list
    begin etcd_metrics "${pids[etcd]}"
    etcd_dir=$(etcd_setting "${pids[etcd]}" data-dir)
fi
if have containerd; then begin ask_containerd; else begin show_network_files; fi
if [[ ${pids[containerd]:-} ]] && have ctr; then
    begin ask_ctr containerd-plugins plugins ls type==io.containerd.grpc.v1,id==cri
    begin ask_ctr images images ls -q
fi
[[ ${pids[kubelet]:-} ]] && begin ask_kubelet
: "${etcd_dir:=$(manifest_flag etcd data-dir)}"
begin disks / /var/lib/kubelet "${etcd_dir:-/var/lib/etcd}" /var/log /run

section units
systemctl show --property Id,LoadState,ActiveState,SubState,UnitFileState,NRestarts,Result,ExecMainStartTimestampMonotonic \
    kubelet containerd crio cri-docker etcd {,keelwright-}{haproxy,keepalived}
for name in "${!pids[@]}"; do
    mapfile -d '' words <"/proc/${pids[$name]}/cmdline" || continue
    section process "$name"
    printf '%s\n' "$(<"/proc/${pids[$name]}/stat")" "${words[@]:1}"
done 2>/dev/null
if [[ ${pids[etcd]:-} ]]; then
    section etcd-environment && tr '\0' '\n' <"/proc/${pids[etcd]}/environ" | grep '^ETCD_'
elif [[ -s /etc/etcd.env ]]; then
    section etcd-environment && grep '^ETCD_' /etc/etcd.env
fi

if [[ ${pids[kubelet]:-} ]]; then
    flags=$(tr '\0' ' ' <"/proc/${pids[kubelet]}/cmdline")
else
    flags=$({ systemctl cat kubelet && cat /var/lib/kubelet/kubeadm-flags.env "$kube/kubelet.env" /etc/{default,sysconfig}/kubelet; } 2>/dev/null | grep -v '^#')
fi
[[ $flags =~ --config[=\ ](/[^\ \"$'\n']+) ]] && show kubelet-config "${BASH_REMATCH[1]}"
[[ $flags =~ --config-dir[=\ ](/[^\ \"$'\n']+) ]] && show kubelet-config "${BASH_REMATCH[1]}"/*.conf

show manifest "$kube"/manifests/*
for file in "$kube"/{admin,super-admin,kubelet,controller-manager,scheduler}.conf; do
    [[ -s $file ]] || continue
    section kubeconfig "$file"
    grep -E '^ *(server|(client-certificate|certificate-authority)(-data)?):' "$file"
done
section files && find -L "$kube" /etc/ssl/etcd /etc/etcd -maxdepth 3 -type f -size +0 2>/dev/null
certificates=()
for file in "$kube"/{pki,ssl}/{,etcd/}*.{crt,pem} /etc/ssl/etcd/ssl/*.pem /etc/etcd/{,*/}*.{crt,pem} /etc/calico/certs/*.crt \
    /var/lib/kubelet/pki/kubelet{.crt,-client-current.pem,-server-current.pem}; do
    [[ -s $file ]] && certificates+=("$file")
done
# Some of these files hold a key as well.
awk '/-BEGIN CERTIFICATE-/ { inside = 1; if (FILENAME != last) printf "\036certificate\t%s\n", last = FILENAME }
    inside { print } /-END CERTIFICATE-/ { inside = 0 }' /dev/null "${certificates[@]}"
section vip-settings
cat /etc/{keelwright,keepalived}/keepalived.conf 2>/dev/null | grep -A 8 virtual_ipaddress | grep -oE '^\s*[0-9]+(\.[0-9]+){3}'

[[ -e $kube/scheduler.conf ]] && have kubeadm && section kubeadm && kubeadm version -o short
if [[ -L /etc/systemd/system/timers.target.wants/keelwright-etcd-snapshot.timer ]]; then
    section snapshot-interval && grep '^OnUnitActiveSec=' /etc/systemd/system/keelwright-etcd-snapshot.timer
    section snapshots && printf '%s\n' /var/backups/keelwright/snapshots/etcd-*.db
    systemctl is-failed --quiet keelwright-etcd-snapshot && section snapshot-failure &&
        journalctl --unit keelwright-etcd-snapshot --identifier bash --lines 1 --output cat
fi
section hostname && uname -n
section kernel && uname -r
show file /proc/{uptime,meminfo,swaps} /run/reboot-required /proc/sys/net/ipv4/ip_forward \
    /proc/sys/net/bridge/bridge-nf-call-iptables /proc/sys/net/netfilter/nf_conntrack_{count,max}
section kernels && find /boot -maxdepth 1 -name 'vmlinuz-[1-9]*' -printf '%Cs %f\n' 2>/dev/null
section addresses && ip -o address show scope global
section links && ip -o link
section listening && ss -Hltn
section containers-running && grep -hosE -m 1 '[0-9a-f]{64}' /proc/[0-9]*/cgroup
section containers && printf '%s\n' /var/log/containers/*
collect
section time-last && date +%s.%N
