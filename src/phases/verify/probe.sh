# shellcheck shell=sh
# probe.sh NAME SCALE: in a test pod, prints what the Service of that name answers, or why it does not.
if ! found=$(nslookup -type=a -timeout="$((2 * $2))" -retry=1 "$1." 2>&1); then
    echo "the cluster's DNS does not resolve $1: $(echo "$found" | grep . | tail -n 1)"
    exit
fi
address=$(echo "$found" | sed -n 's/^Address[ 0-9]*: *//p' | tail -n 1)
wget -q -T "$((3 * $2))" -O - "http://$address/" 2>/dev/null || echo "DNS works, but the Service at $address does not answer"
