# shellcheck shell=bash
# listen.sh SECONDS [PORT/PROTOCOL ADDRESS:PORT]...
# Echoes on TCP and prints the probes that come by UDP, until it is killed, loses its reader or grows old.
lifetime=$1
shift
set +e +o pipefail
set -m

listeners=() ports=()
finish() {
    trap '' TERM PIPE
    ((${#listeners[@]} == 0)) || kill -- "${listeners[@]/#/-}" 2>/dev/null
    wait "${listeners[@]}" 2>/dev/null
    exit 0
}
trap finish TERM HUP PIPE

have systemd-socket-activate || die "systemd-socket-activate is not installed"
while (($#)); do
    if [[ $1 == */tcp ]]; then
        systemd-socket-activate --listen "$2" --accept --inetd cat </dev/null >/dev/null 2>&1 &
    else
        systemd-socket-activate --listen "$2" --datagram \
            bash -c 'exec grep --line-buffered -aoE "^(small|large) [0-9a-z-]+" <&3' </dev/null 2>/dev/null &
    fi
    listeners+=($!) ports+=("$1")
    shift 2
done

# A listener that could not bind has ended by now, or is missing from the list.
for ((tries = $(scaled 100); tries > 0; tries--)); do
    bound=$(ss -Hlntup) open=() waiting=0
    for i in "${!listeners[@]}"; do
        if [[ $bound == *"pid=${listeners[i]},"* ]]; then
            open+=("${ports[i]}")
        elif kill -0 "${listeners[i]}" 2>/dev/null; then
            waiting=1
        fi
    done
    ((waiting)) || break
    sleep 0.03
done
echo "listening $$ ${open[*]}"

while ((SECONDS < lifetime)); do
    sleep 0.5 >/dev/null 2>&1 &
    wait $!
    echo || break
done
finish
