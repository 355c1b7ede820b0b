# shellcheck shell=bash
# neighbours.sh ADDRESS...
# Prints `ADDRESS [MAC]` for each that is in use.
set +e +o pipefail

# The kernel would take eight seconds to doubt what it remembers, so that is forgotten first.
declare -A wanted=() on_link=() routers=()
for address; do wanted[$address]=1; done
while read -r address _ device _ _ state; do
    if [[ -n ${wanted[$address]:-} && $state != *PERMANENT* ]]; then ip neigh del "$address" dev "$device"; fi
done < <(ip neigh show)

# A datagram to the discard port makes the kernel ask who has the address; the second covers a lost answer.
for _ in 1 2; do
    for address; do echo >"/dev/udp/$address/9"; done 2>/dev/null
    sleep 0.25
done

neighbours=$(ip neigh show)
while read -r _ _ router _; do
    while read -r address _ _ _ mac _; do
        if [[ $address == "$router" && -n $mac ]]; then routers[$mac]=1; fi
    done <<<"$neighbours"
done < <(ip -4 route show default && ip -6 route show default)

while read -r address _ _ field mac _; do
    [[ -n $address && -n ${wanted[$address]:-} ]] || continue
    if [[ $field != lladdr ]]; then
        on_link[$address]=1
    elif [[ -z ${routers[$mac]:-} ]]; then
        on_link[$address]=1
        echo "$address $mac"
    fi
done <<<"$neighbours"

# What is left lies beyond a router, or has a router answering for it, as every address does on some clouds.
accepts() {
    # shellcheck disable=SC2016  # The inner shell expands these.
    timeout 1 bash -c 'exec 3<>"/dev/tcp/$1/$2"' - "$1" "$2"
}
asked=0
for address; do
    if [[ -n ${on_link[$address]:-} ]] || ((++asked > 32)); then continue; fi
    { ping -c 1 -W 1 "$address" >/dev/null && echo "$address"; } 2>/dev/null &
    for port in 22 443; do { accepts "$address" "$port" && echo "$address"; } 2>/dev/null & done
done
wait
