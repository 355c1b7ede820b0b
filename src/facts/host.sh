# shellcheck shell=bash disable=SC2154
# host.sh ETCD_DATA_DIR CONTAINERD_DIR: prints what is so on this host, one `key value` a line. Changes nothing.
set +e +o pipefail
shopt -s nullglob
etcd_dir=$1 containerd_dir=$2

say() { printf '%s %s\n' "$1" "${*:2}"; }
each() { sed "s/^/$1 /"; }

say time_ms "$(date +%s%3N)"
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
say machine_id "$(cat /etc/machine-id 2>/dev/null)"
say product_uuid "$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
say glibc "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
say cpus "$(nproc)"
awk '/^MemTotal/ { print "memory_kb", $2 }' /proc/meminfo
disk=$containerd_dir
while [[ ! -d $disk ]]; do disk=${disk%/*}; disk=${disk:-/}; done
df -Pk "$disk" | awk 'NR == 2 { print "disk_free_kb", $4 }'
[[ -d /run/systemd/system ]] && say flag systemd

if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    say flag cgroup-v2
    tr ' ' '\n' </sys/fs/cgroup/cgroup.controllers | each controller
else
    awk '$4 == 1 { print "controller", $1 }' /proc/cgroups
fi
awk 'NR > 1 { print "swap", $1 }' /proc/swaps 2>/dev/null
grep -qsE '^[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap[[:space:]]' /etc/fstab && say flag swap-at-boot
grep -qsx 1 /sys/fs/selinux/enforce && say flag selinux-enforcing
grep -qsx SELINUX=enforcing /etc/selinux/config && say flag selinux-at-boot
grep -qsx ENABLED=yes /etc/ufw/ufw.conf && have ufw && say flag ufw
[[ -s /run/systemd/resolve/resolv.conf ]] && say flag resolved
awk '$1 == "nameserver" { print "nameserver", $2 }' /etc/resolv.conf 2>/dev/null

# A capability may be built in, loaded, or waiting in a module.
capable() {
    if [[ -e $2 ]] || modprobe -nq "$1" 2>/dev/null; then say capability "$1"; fi
}
capable br_netfilter /proc/sys/net/bridge/bridge-nf-call-iptables
capable ip_vs /proc/net/ip_vs
capable ipip /sys/module/ipip
capable vxlan /sys/module/vxlan
if grep -qw overlay /proc/filesystems; then say capability overlay; else capable overlay /sys/module/overlay; fi
for key in net/ipv4/ip_forward net/bridge/bridge-nf-call-iptables; do
    grep -qsx 1 "/proc/sys/$key" && say sysctl_on "${key//\//.}"
done

ip -o -4 addr show scope global | awk '{ print "address", $2, $4 }'
ip -o link | awk '{ sub(/[@:].*/, "", $2); print "link", $2, $5 }'
ip -o link | grep -oE 'link/ether [0-9a-f:]+' | sed 's,^link/ether,mac,'
ip -4 route show default | head -n 1 | each default_route
ss -Hlntup 2>/dev/null | awk '{ print "listening", $1, $5, $7 }'

for name in apt-get dnf yum conntrack iptables nft ipset ethtool tar gzip haproxy keepalived curl docker \
    kubeadm kubelet kubectl containerd containerd-shim-runc-v2 ctr runc etcd etcdctl; do
    have "$name" && say command "$name"
done
inode=$(stat -c %i /var/lib/dpkg/lock-frontend 2>/dev/null) && grep -qs ":$inode " /proc/locks && say flag package-lock
grep -lsE '^[^#]*(apt\.kubernetes\.io|kubernetes-xenial|packages\.cloud\.google\.com/yum/repos/kubernetes)' \
    /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources} /etc/yum.repos.d/*.repo | each retired_repository
have kubeadm && say version kubeadm "$(kubeadm version -o short 2>/dev/null)"
have kubelet && say version kubelet "$(kubelet --version 2>/dev/null)"
have kubectl && say version kubectl "$(kubectl version --client 2>/dev/null | head -n 1)"
have containerd && say version containerd "$(containerd --version 2>/dev/null)"
have runc && say version runc "$(runc --version 2>/dev/null | head -n 1)"
have etcd && say version etcd "$(etcd --version 2>/dev/null | head -n 1)"
for file in /opt/cni/bin/*; do say cni_plugin "${file##*/}"; done
for file in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do say cni_config "${file##*/}"; done

systemctl list-units --type service,timer --state active --plain --no-legend --no-pager 2>/dev/null |
    awk '{ sub(/\.service$/, "", $1); print "active", $1 }'
for file in /etc/systemd/system/*.wants/*; do
    file=${file##*/}
    say enabled "${file%.service}"
done
if [[ -S /run/containerd/containerd.sock ]] && have ctr; then
    timeout 5 ctr plugins ls 2>/dev/null | grep -qE '^io.containerd.grpc.v1 +cri .* ok' && say flag cri
    timeout 5 ctr -n k8s.io images ls -q 2>/dev/null | grep -v '^sha256:' | each image
fi

kube=/etc/kubernetes
for file in "$kube"/manifests/*; do say manifest "${file##*/}"; done
for file in "$kube"/{admin,super-admin,kubelet,bootstrap-kubelet}.conf "$kube"/pki/ca.{crt,key} \
    /var/lib/kubelet/config.yaml /var/lib/kubelet/pki/kubelet-client-current.pem; do
    [[ -e $file ]] && say kube_file "${file##*/}"
done
sed -n 's/^ *server: */kubelet_server /p' "$kube/kubelet.conf" 2>/dev/null
[[ -s $kube/pki/ca.crt ]] && each ca <"$kube/pki/ca.crt"
[[ -s $kube/pki/apiserver.crt ]] && each api_certificate <"$kube/pki/apiserver.crt"
api_ready && say flag api-ready
started=$(systemctl show --property ActiveEnterTimestampMonotonic --value kubelet 2>/dev/null)
awk -v started="${started:-0}" 'started > 0 && $1 - started / 1e6 < 90 { print "flag kubelet-starting" }' /proc/uptime
if [[ -s $state_dir/cluster && -s $kube/pki/ca.crt ]]; then
    read -r stage digest <"$state_dir/cluster"
    [[ $(sha256sum <"$kube/pki/ca.crt") == "$digest "* ]] && say flag "built-$stage"
fi

for dir in "$(manifest_flag etcd data-dir)" "$(sed -n 's/^ETCD_DATA_DIR=//p' /etc/etcd.env 2>/dev/null | tr -d '"')" "$etcd_dir" /var/lib/etcd; do
    [[ -n $dir && -d $dir/member ]] || continue
    say etcd_data "$dir"
    # kubeadm stores this key as soon as an API server works. Only a search that ends without it clears the data.
    timeout 10 grep -rqaF /registry/configmaps/kube-system/kubeadm-config "$dir/member"
    (($? == 1)) || say flag etcd-held-a-cluster
    break
done

# shellcheck disable=SC2016
for file in /etc/etcd.env /etc/systemd/system/etcd.service /etc/ssl/etcd/ssl/*.pem \
    "$kube"/pki/{etcd/ca,apiserver-etcd-client}.crt; do
    [[ -s $file && -d /etc/ssl/etcd/ssl ]] && printf '%s\0' "$file"
done | xargs -0r awk '
    FILENAME ~ /-key\.pem$/ || /PRIVATE KEY/ { print "etcd_file " FILENAME "\t"; nextfile }
    { print "etcd_file " FILENAME "\t" $0 }'

texts=(/etc/hosts)
if [[ -s $state_dir/owned ]]; then
    each owned <"$state_dir/owned"
    mapfile -t configs < <(grep '^/etc/' "$state_dir/owned")
    if ((${#configs[@]})); then
        find "${configs[@]}" -maxdepth 0 -type f -exec sha256sum {} + 2>/dev/null | each digest
        mapfile -t -O 1 texts < <(find "${configs[@]}" -maxdepth 0 -type f -perm -o=r -size -64k 2>/dev/null)
    fi
fi
awk '{ print "text " FILENAME "\t" $0 }' "${texts[@]}"
say flag complete
