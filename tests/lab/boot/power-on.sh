#!/usr/bin/env bash
# First stage of a host's boot, in its new network namespace: plugs it in and makes its other namespaces.
# Arguments: the host, and the process that holds the jump host's namespaces.
# shellcheck source-path=SCRIPTDIR/..
set -e
# shellcheck source=lib/common.sh
source "${0%/*}/../lib/common.sh"
source "$SOURCE/lib/cgroups.sh"
host=$1 jump=$2
number=$(host_number "$host")

join_cgroups "$host"

# A new namespace inherits this from the machine; a bare host does not forward.
echo 0 >/proc/sys/net/ipv4/ip_forward
# br_netfilter is loaded for the whole machine, but a bare host does not filter what it bridges.
echo 0 | tee /proc/sys/net/bridge/bridge-nf-call-* >/dev/null
ip -batch - <<END
link set lo up
link add eth0 address $(host_mac "$host") type veth peer name $host netns $jump
address add $NET.$number/24 dev eth0
link set eth0 up
route add default via $JUMP
END
nsenter --target "$jump" --net ip link set "$host" master lab0 up

exec unshare --mount --uts --ipc --cgroup --pid --fork "$SOURCE/boot/init.sh" "$host"
