#!/usr/bin/env bash
# A benchmark, not a test: `keelwright check --offline` against `ansible-inventory --list` on the same files.
#
#   KEELWRIGHT_BIN  the binary (target/release/keelwright)
#   SIZES           numbers of hosts ("500 2000 5000")
#   FORMAT          yaml or ini (yaml)
#   PAIRS           runs of each side, in turn (3)
set -euo pipefail
export LC_ALL=C.UTF-8

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
keelwright=${KEELWRIGHT_BIN:-$root/target/release/keelwright}
format=${FORMAT:-yaml}
pairs=${PAIRS:-3}
read -r -a sizes <<<"${SIZES:-500 2000 5000}"
PATH=$PATH:$root/target/ansible/bin

die() {
  echo "error: $*" >&2
  exit 1
}

[[ -x $keelwright ]] || die "there is no $keelwright; run cargo build --release, or set KEELWRIGHT_BIN"
[[ $format == yaml || $format == ini ]] || die "FORMAT is $format, and must be yaml or ini"
command -v ansible-inventory >/dev/null || die "there is no ansible-inventory; tests/run puts one in target/ansible"

# The hosts are made up, so neither side gets a network.
isolate=(unshare -n)
((EUID == 0)) || isolate=(unshare -rn)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# hosts COUNT FORMAT: three control planes with etcd, and workers in racks of 40.
hosts() {
  awk -v count="$1" -v format="$2" '
    function group(name, first, end,    n) {
      printf yaml ? "    %s:\n      hosts:\n" : "\n[%s]\n", name
      for (n = first; n < end && n < count; n++) printf yaml ? "        node%d:\n" : "node%d\n", n
    }
    BEGIN {
      yaml = format == "yaml"
      print yaml ? "all:\n  hosts:" : "[all]"
      host = yaml ? "    node%d:\n      ansible_host: %s\n      ip: %s\n      access_ip: %s\n" \
        : "node%d ansible_host=%s ip=%s access_ip=%s\n"
      for (n = 0; n < count; n++) {
        address = sprintf("198.%d.%d.%d", 18 + int(n / 64000), int(n / 250) % 256, n % 250 + 1)
        printf host, n, address, address, address
      }
      if (yaml) print "  children:"
      group("kube_control_plane", 0, 3)
      group("etcd", 0, 3)
      group("kube_node", 3, count)
      for (first = 3; first < count; first += 40) group("rack" int(first / 40), first, first + 40)
      print yaml ? "    k8s_cluster:\n      children:\n        kube_control_plane:\n        kube_node:" \
        : "\n[k8s_cluster:children]\nkube_control_plane\nkube_node"
    }'
}

# inventory FOLDER COUNT
inventory() {
  local vars=$1/group_vars rack
  mkdir -p "$vars"
  hosts "$2" "$format" >"$1/hosts.$format"
  cat >"$vars/all.yml" <<'END'
ansible_user: ops
ansible_ssh_private_key_file: ~/.ssh/fleet
ansible_ssh_common_args: -o ServerAliveInterval=30
keelwright_endpoint_mode: haproxy
loadbalancer_apiserver:
  address: 198.19.255.10
  port: 8443
upstream_dns_servers: [198.19.255.53, 198.19.255.54]
END
  cat >"$vars/k8s_cluster.yml" <<'END'
cluster_name: fleet.example
dns_domain: "{{ cluster_name }}"
kube_network_plugin: calico
kube_pods_subnet: 10.128.0.0/10
kube_service_addresses: 10.96.0.0/16
kube_network_node_prefix: 24
kube_proxy_mode: iptables
kubelet_max_pods: 110
END
  cat >"$vars/kube_node.yml" <<'END'
node_labels:
  example.com/pool: general
  topology.kubernetes.io/zone: "{{ zone }}"
END
  for ((rack = 0; rack * 40 + 3 < $2; rack++)); do
    echo "zone: zone-$((rack % 3))" >"$vars/rack$rack.yml"
  done
}

# microseconds STATUS COMMAND...: the wall time of a command that must end with STATUS.
microseconds() {
  local expected=$1 status=0 began=${EPOCHREALTIME/./}
  shift
  "${isolate[@]}" "$@" </dev/null >"$work/output" 2>&1 || status=$?
  echo $((${EPOCHREALTIME/./} - began))
  ((status == expected)) || die "$1 ended with $status: $(head -n 20 "$work/output")"
}

median() {
  printf '%s\n' "$@" | sort -n | sed -n "$((($# + 1) / 2))p"
}

"$keelwright" --version
ansible-inventory --version </dev/null 2>/dev/null | sed -n 1p
printf '\n%6s %14s %21s %7s %10s\n' hosts 'keelwright, ms' 'ansible-inventory, ms' ratio 'us a host'
for size in "${sizes[@]}"; do
  inventory "$work/$size" "$size"
  file=$work/$size/hosts.$format
  ours=() theirs=()
  for ((pair = 0; pair < pairs; pair++)); do
    ours+=("$(microseconds 0 "$keelwright" check --offline -i "$file")")
    theirs+=("$(microseconds 0 ansible-inventory -i "$file" --list)")
    # ansible-inventory succeeds even when it could not read the file.
    grep -q "\"node$((size - 1))\"" "$work/output" || die "ansible-inventory did not list every host"
  done
  awk -v size="$size" -v ours="$(median "${ours[@]}")" -v theirs="$(median "${theirs[@]}")" 'BEGIN {
    printf "%6d %14.1f %21.0f %6.0fx %10.1f\n", size, ours / 1000, theirs / 1000, theirs / ours, ours / size
  }'
done

# with_more KIND COUNT: the inventory, with a fault on each host or a template over a group.
with_more() {
  inventory "$work/$1-$2" "$2"
  case $1 in
    findings) sed -i -E 's/([ ]ip[:=] ?)/\1x/' "$work/$1-$2/hosts.$format" ;;
    groups)
      cat >>"$work/$1-$2/group_vars/kube_node.yml" <<'END'
  example.com/place: "{{ groups['kube_node'].index(inventory_hostname) }}-of-{{ groups['kube_node'] | length }}"
  example.com/role: "{{ 'worker' if inventory_hostname in groups['kube_node'] else 'other' }}"
END
      ;;
  esac
  sed -i 's|^kube_pods_subnet:.*|kube_pods_subnet: 10.128.0.0/9|' "$work/$1-$2/group_vars/k8s_cluster.yml"
}

printf '\n%-9s %6s %14s %10s\n' 'each has' hosts 'keelwright, ms' 'us a host'
for case in findings:1 groups:0; do
  for size in 5000 20000; do
    with_more "${case%:*}" "$size"
    ours=()
    for ((pair = 0; pair < pairs; pair++)); do
      ours+=("$(microseconds "${case#*:}" "$keelwright" check --offline -i "$work/${case%:*}-$size/hosts.$format")")
    done
    middle=$(median "${ours[@]}")
    printf '%-9s %6d %14d %10d\n' "${case%:*}" "$size" $((middle / 1000)) $((middle / size))
  done
done

echo
for oversize in yaml:105000 ini:150000; do
  file=$work/oversize.${oversize%:*}
  hosts "${oversize#*:}" "${oversize%:*}" >"$file"
  ours=()
  for ((pair = 0; pair < pairs; pair++)); do
    ours+=("$(microseconds 2 "$keelwright" check --offline -i "$file")")
    grep -q inventory-too-large "$work/output" || die "$file was not refused for its size"
  done
  echo "$(($(wc -c <"$file") / 1000000)) MB of ${oversize%:*} is refused in $(($(median "${ours[@]}") / 1000)) ms"
done
