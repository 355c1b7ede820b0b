# shellcheck shell=bash
# store.sh replace|keep PATH TEXT [PATH TEXT]...: writes certificates and keys, in the order given.
# With `keep`, nothing is written if the last file exists, so that two pairs are never mixed.
if [[ $1 == keep && -s ${*: -2:1} ]]; then exit; fi
shift
[[ -d /etc/ssl/etcd/ssl ]] || install -d -m 700 /etc/ssl/etcd/ssl
while (($#)); do
    mode=644
    if [[ $2 == *'PRIVATE KEY'* ]]; then mode=600; fi
    printf %s "$2" | place "$1" "$mode"
    shift 2
done
