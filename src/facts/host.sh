# shellcheck shell=bash disable=SC2154
# host.sh ETCD_DATA_DIR CONTAINERD_DIR MODULES SYSCTLS DIRECTORIES RESOLV_CONF...
# MODULES and SYSCTLS are lists of names, and DIRECTORIES has a path on each line.
# Prints what is so on this host, one `key value` a line. Changes nothing.
set +e +o pipefail
shopt -s nullglob
etcd_dir=$1 containerd_dir=$2
read -ra modules <<<"$3"
read -ra sysctls <<<"$4"
mapfile -t directories <<<"$5"
resolv_confs=("${@:6}")

say() { printf '%s %s\n' "$1" "${*:2}"; }
# Starting a program costs more than all the rest, so small files are read by the shell itself.
each() { while IFS= read -r line || [[ -n $line ]]; do say "$1" "$line"; done; }
first_line() { line='' && read -r line <"$1"; } 2>/dev/null
has_line() {
    [[ -r $2 ]] || return
    while read -r line || [[ -n $line ]]; do [[ ! $line =~ $1 ]] || return 0; done <"$2"
    return 1
}

# No width for the fraction, as GNU and uutils disagree on what one means.
say time "$(date +%s.%N)"
(
    # shellcheck source=/dev/null
    . /etc/os-release
    say os_id "${ID:-}"
    say os_like "${ID_LIKE:-}"
    say os_version "${VERSION_ID:-}"
    say os_name "${PRETTY_NAME:-}"
) 2>/dev/null
read -r node_name kernel machine < <(uname -nrm)
say hostname "$node_name"
say kernel "$kernel"
say machine "$machine"
first_line /etc/machine-id
say machine_id "$line"
first_line /sys/class/dmi/id/product_uuid
say product_uuid "$line"
say glibc "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
say cpus "$(nproc)"
has_line '^flags[[:space:]]*: (.*)' /proc/cpuinfo && say cpu_flags "${BASH_REMATCH[1]}"
has_line '^MemTotal: +([0-9]+)' /proc/meminfo && say memory_kb "${BASH_REMATCH[1]}"
disk=$containerd_dir
while [[ ! -d $disk ]]; do disk=${disk%/*}; disk=${disk:-/}; done
{ read -r _ && read -r _ _ _ free _ && say disk_free_kb "$free"; } < <(df -Pk "$disk")
[[ -d /run/systemd/system ]] && say flag systemd
say_storage "${directories[@]}"
say_boot
say_login

if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    say flag cgroup-v2
    first_line /sys/fs/cgroup/cgroup.controllers
    for name in $line; do say controller "$name"; done
else
    while read -r name _ _ enabled; do [[ $enabled == 1 ]] && say controller "$name"; done </proc/cgroups
fi
{ read -r _ && while read -r name _; do say swap "$name"; done; } 2>/dev/null </proc/swaps
has_line '^[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)' /etc/fstab && say flag swap-at-boot
grep -lsE '^(What=|Exec[A-Za-z]*=.*(swapon|dphys-swapfile|zramswap|zram-(config|swapping)|swapspace|systemd-swap))' \
    /dev/null /etc/systemd/system/*.{wants,requires}/*.{service,swap} | each swap_unit
has_line '^1$' /sys/fs/selinux/enforce && say flag selinux-enforcing
has_line '^SELINUX="?enforcing"?$' /etc/selinux/config && say flag selinux-at-boot
has_line '^ENABLED=yes$' /etc/ufw/ufw.conf && have ufw && say flag ufw
for file in "${resolv_confs[@]}"; do
    [[ -r $file ]] || continue
    servers=()
    while read -r name address _ || [[ -n $name ]]; do
        [[ $name == nameserver ]] && servers+=("$address")
    done <"$file"
    say resolver "$file"$'\t'"${servers[*]}"
done

# One that is built in may have no entry in /sys/module, but then its own files show it.
is_loaded() {
    case $1 in
    br_netfilter) [[ -e /proc/sys/net/bridge/bridge-nf-call-iptables ]] ;;
    nf_conntrack) [[ -e /proc/sys/net/netfilter/nf_conntrack_max ]] ;;
    ip_vs) [[ -e /proc/net/ip_vs ]] ;;
    overlay) has_line '[[:space:]]overlay$' /proc/filesystems ;;
    *) [[ -e /sys/module/$1 ]] ;;
    esac
}
have modprobe && [[ -s /lib/modules/$kernel/modules.dep ]] && say flag module-index
lacks_a_module=
for name in "${modules[@]}"; do
    if is_loaded "$name"; then
        say capability "$name"
    elif ! steps=$(modprobe -nv -- "$name" 2>/dev/null); then
        lacks_a_module=yes
    # Hardening guides put `install MODULE /bin/false` in modprobe.d.
    elif [[ $steps =~ install\ [^\ ]*(true|false) ]] || { [[ $steps ]] && has_line '^1$' /proc/sys/kernel/modules_disabled; }; then
        say disabled_module "$name"
    else
        say capability "$name"
        [[ $steps ]] && say unloaded_module "$name"
    fi
done
if [[ $lacks_a_module ]] && have rpm; then rpm -qa 'kernel*-modules-extra' 2>/dev/null | each module_package; fi
[[ -s /var/lib/dpkg/info/linux-modules-extra-$kernel.list ]] && say module_package "linux-modules-extra-$kernel"
for key in "${sysctls[@]}"; do
    first_line "/proc/sys/${key//.//}" || [[ -e /proc/sys/${key//.//} ]] || continue
    say sysctl "$key" "$line"
    [[ -w /proc/sys/${key//.//} ]] || say read_only_sysctl "$key"
done

# No package is installed before the checks, which cannot do without these.
for name in ip ss awk; do have "$name" || say absent_command "$name"; done
while read -r _ name _ address rest; do
    say address "$name" "$address"
    [[ $rest == *' dynamic '* ]] && say lease "$address"
done < <(ip -o -4 addr show scope global)
while read -r _ name _ _ mtu rest; do
    say link "${name%%[@:]*}" "$mtu"
    [[ $rest =~ link/ether\ ([0-9a-f:]+) ]] && say mac "${BASH_REMATCH[1]}"
done < <(ip -o link)
read -r line < <(ip -4 route show default) && say default_route "$line"
while read -r name _ _ _ address _ process _; do say listening "$name" "$address" "$process"; done < <(ss -Hlntup 2>/dev/null)

for name in apt-get dnf yum conntrack iptables nft ipset ethtool tar gzip find cmp haproxy keepalived curl docker chronyd \
    kubeadm kubelet kubectl containerd containerd-shim-runc-v2 ctr runc etcd etcdctl; do
    have "$name" && say command "$name"
done
# /proc/locks names a file by its inode.
for inode in $(stat -c %i /var/lib/{dpkg/lock{-frontend,},apt/lists/lock,rpm/.rpm.lock} /var/cache/apt/archives/lock 2>/dev/null); do
    has_line " (-?[0-9]+) [0-9a-f]+:[0-9a-f]+:$inode " /proc/locks || continue
    say flag package-lock
    read_process "${BASH_REMATCH[1]}" && first_line /proc/uptime && say package_lock_holder $((${line%%.*} - began / 100)) "$name"
    break
done
grep -lsE '^[^#]*(apt\.kubernetes\.io|kubernetes-xenial|packages\.cloud\.google\.com/yum/repos/kubernetes)' \
    /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources} /etc/yum.repos.d/*.repo | each retired_repository
version() { have "$1" && line=$(exec "$@" 2>/dev/null) && say version "$1" "${line%%$'\n'*}"; }
# These three only save a push to a host that has yet to join.
if [[ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ]] || has_line '^pending ' "$state_dir/cluster"; then
    version kubeadm version -o short
    version kubelet --version
    version kubectl version --client
fi
version helm version --short
for name in containerd runc etcd; do version "$name" --version; done
# No pod network brings its own build of this plugin.
[[ -x /opt/cni/bin/bridge ]] && line=$(/opt/cni/bin/bridge 2>&1 </dev/null) && say version cni-plugins "${line%%$'\n'*}"
for file in /opt/cni/bin/*; do say cni_plugin "${file##*/}"; done
for file in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do say cni_config "${file##*/}"; done

units=$(systemctl list-units --type service,timer --state active --plain --no-legend --no-pager 2>/dev/null)
while read -r name _; do [[ -n $name ]] && say active "${name%.service}"; done <<<"$units"
for file in /etc/systemd/system/*.wants/*; do
    file=${file##*/}
    [[ /etc/systemd/system/$file -ef /dev/null ]] || say enabled "${file%.service}"
done
if [[ -S /run/containerd/containerd.sock ]] && have ctr; then
    timeout "$(scaled 5)" ctr plugins ls 2>/dev/null | grep -qE '^io.containerd.grpc.v1 +cri .* ok' && say flag cri
    timeout "$(scaled 5)" ctr -n k8s.io images ls -q 2>/dev/null | awk '!/^sha256:/ { print "image", $0 }'
fi

kube=/etc/kubernetes
for file in "$kube"/manifests/*; do say manifest "${file##*/}"; done
for file in "$kube"/{admin,super-admin,kubelet,bootstrap-kubelet}.conf "$kube"/pki/ca.{crt,key} \
    /var/lib/kubelet/config.yaml /var/lib/kubelet/pki/kubelet-client-current.pem; do
    [[ -e $file ]] && say kube_file "${file##*/}"
done
has_line '^server: *(.*)' "$kube/kubelet.conf" && say kubelet_server "${BASH_REMATCH[1]}"
[[ -s $kube/pki/ca.crt ]] && each ca <"$kube/pki/ca.crt"
[[ -s $kube/pki/apiserver.crt ]] && each api_certificate <"$kube/pki/apiserver.crt"
# The file holds the key as well.
sed -n '/^-----BEGIN CERTIFICATE/,/^-----END CERTIFICATE/p' /var/lib/kubelet/pki/kubelet-client-current.pem 2>/dev/null | each kubelet_certificate
api_ready && say flag api-ready
[[ -s /etc/keelwright/cluster.yaml && -s /etc/keelwright/node.yaml && -s $kube/kubelet.conf ]] && say_static_pods
[[ -d /usr/local/lib/keelwright/staged ]] && say flag staged
[[ -d $state_dir/turns ]] && find "$state_dir/turns" -type f -mmin -1440 | while read -r file; do say turn "${file##*/}" "$(<"$file")"; done
for file in "$state_dir"/changes/*/tasks; do
    first_line "$file"
    file=${file%/*}
    say unfinished_change "${file##*/}" "$line"
done
if [[ -e /var/lib/kubelet/config.yaml ]]; then
    started=$(systemctl show --property ActiveEnterTimestampMonotonic --value kubelet 2>/dev/null)
    first_line /proc/uptime
    ((${started:-0} > 0 && ${line%%.*} - started / 1000000 < $(scaled 90))) && say flag kubelet-starting
fi
if [[ -s $state_dir/cluster && -s $kube/pki/ca.crt ]]; then
    read -r stage digest <"$state_dir/cluster"
    [[ $(sha256sum <"$kube/pki/ca.crt") == "$digest "* ]] && say flag "built-$stage"
fi

dirs=()
has_line '^- --data-dir=(.+)' "$kube/manifests/etcd.yaml" && dirs+=("${BASH_REMATCH[1]}")
has_line '^ETCD_DATA_DIR="?([^"]+)' /etc/etcd.env && dirs+=("${BASH_REMATCH[1]}")
for dir in "${dirs[@]}" "$etcd_dir" /var/lib/etcd; do
    # A restore that was cut short may have moved it.
    [[ -d $dir/member || -d $dir/member.restored/old ]] || continue
    say etcd_data "$dir"
    # kubeadm stores this key as soon as an API server works. Only a search that ends without it clears the data.
    # The database is small and the log is large, so the one is searched first.
    timeout "$(scaled 10)" grep -rqaF /registry/configmaps/kube-system/kubeadm-config "$dir/member"/sna[p] "$dir/member"
    (($? == 1)) || say flag etcd-held-a-cluster
    break
done

snapshots=(/var/backups/keelwright/snapshots/etcd-*.db)
((${#snapshots[@]})) && say last_snapshot "${snapshots[-1]}"

# shellcheck disable=SC2016
[[ -d /etc/ssl/etcd/ssl ]] && for file in /etc/etcd.env /etc/systemd/system/etcd.service /etc/ssl/etcd/ssl/*.pem \
    "$kube"/pki/{etcd/ca,apiserver-etcd-client}.crt; do
    [[ -s $file ]] && printf '%s\0' "$file"
done | xargs -0r awk '
    FILENAME ~ /-key\.pem$/ || /PRIVATE KEY/ { print "etcd_file " FILENAME "\t"; nextfile }
    { print "etcd_file " FILENAME "\t" $0 }'

texts=(/etc/hosts)
[[ -s $state_dir/placed ]] && each placed <"$state_dir/placed"
if [[ -s $state_dir/owned ]]; then
    each owned <"$state_dir/owned"
    mapfile -t configs < <(grep '^/etc/' "$state_dir/owned")
    if ((${#configs[@]})); then
        find "${configs[@]}" -maxdepth 0 -type f -exec sha256sum {} + 2>/dev/null | each digest
        stat -c '%Y %n' -- "${configs[@]}" 2>/dev/null | each modified
        for name in containerd kubelet etcd chrony chronyd; do
            [[ $units == *"$name.service"* ]] && say started "$name" "$(TZ=UTC systemctl show --property ExecMainStartTimestamp --value "$name")"
        done
        mapfile -t -O 1 texts < <(find "${configs[@]}" -maxdepth 0 -type f -perm -o=r -size -64k 2>/dev/null)
    fi
fi
[[ -s /var/lib/kubelet/config.yaml ]] && texts+=(/var/lib/kubelet/config.yaml)
awk '{ print "text " FILENAME "\t" $0 }' "${texts[@]}"
say flag complete
