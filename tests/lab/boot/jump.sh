#!/usr/bin/env bash
# Sets up the jump host inside its new namespaces, and then holds them open.
# Arguments: the cache folders that make up the file mirror, and the registry, each joined by colons.
# shellcheck source-path=SCRIPTDIR/..
set -e
# shellcheck source=lib/common.sh
source "${0%/*}/../lib/common.sh"
source "$SOURCE/lib/cgroups.sh"

join_cgroups jump
cd "$LAB/jump"
hostname jump

# Overlays let a test damage or add a file without touching the cache.
overlay() { mount -t overlay overlay -o "lowerdir=$2,upperdir=$PWD/$1.changes,workdir=$PWD/$1.work,volatile" "$1"; }
overlay mirror "$1"
overlay registry "$2"
for file in resolv.conf hosts nsswitch.conf; do mount --bind "$file" "/etc/$file"; done

# This namespace has no other link, so there is no way out, and forwarding makes that an error at once.
ip link set lo up
ip link add lab0 address 02:00:0a:4d:00:01 type bridge
ip address add "$JUMP/24" dev lab0
ip link set lab0 up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 0 >/proc/sys/net/ipv4/icmp_ratelimit
echo 0 | tee /proc/sys/net/ipv4/conf/{all,lab0}/send_redirects /proc/sys/net/bridge/bridge-nf-call-* >/dev/null

busybox httpd -f -vv -p "$MIRROR" -h mirror >>"$LAB/log/mirror" 2>&1 &
docker-registry serve registry.yaml >>"$LAB/log/registry" 2>&1 &
dnsmasq --keep-in-foreground --conf-file=/dev/null --user=root --pid-file="$LAB/run/dns.pid" \
  --log-facility="$LAB/log/dns" --listen-address="$JUMP" --bind-interfaces \
  --no-resolv --no-hosts --addn-hosts="$PWD/records" --local=/#/ &

echo $$ >"$LAB/run/jump.pid"
exec sleep infinity
