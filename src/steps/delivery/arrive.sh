# shellcheck shell=bash disable=SC2154
# For scripts that take a delivery. Takes WAY SHA256 SIZE KEEP FIREWALL off the end of their arguments, and leaves the checked
# bytes in $file. WAY is `upload`, `gzip` for a compressed upload, or the ADDRESS:PORT at which another host will call.
# FIREWALL names the one in which to open that port meanwhile, if any.
way=${*: -5:1} digest=${*: -4:1} size=${*: -3:1} keep=${*: -2:1} firewall=${*: -1}
set -- "${@:1:$#-5}"
make_state_dir
# Releasing the lock removes it.
mkdir -p "$state_dir/shared"
file=$state_dir/shared/.$digest.$$
listener='' closing=()

# In the running rules only.
open_port() {
    local port=${way##*:} rule
    case $firewall in
    firewalld)
        rule=(firewall-cmd --quiet --policy keelwright-ports)
        "${rule[@]}" --add-port "$port/tcp" --timeout "$(scaled 60)" && closing=("${rule[@]}" --remove-port "$port/tcp")
        ;;
    ufw)
        rule=(ufw-before-input -p tcp --dport "$port" -m comment --comment keelwright -j ACCEPT)
        { iptables -w -C "${rule[@]}" 2>/dev/null || iptables -w -I "${rule[@]}"; } && closing=(iptables -w -D "${rule[@]}")
        ;;
    esac
}

close_port() {
    ((${#closing[@]} == 0)) || "${closing[@]}" || true
    closing=()
}

discard_delivery() {
    close_port
    rm -f "$file"
    [[ ! $listener ]] || kill "$listener" 2>/dev/null || true
}
trap discard_delivery EXIT

# Runs for each caller, and ignores one that does not name the file. Each 8 MB have a time limit.
# shellcheck disable=SC2016
take='read -r -t 5 -n 65 name && [[ $name == "$1" ]] || exit
echo connected >&2
for ((left = $3; left > 0; left -= 8 << 20)); do timeout "$4" dd bs=1M count=8 iflag=fullblock status=none || break; done >"$2"
echo ended >&2'

# listener_says START [READ_OPTION...]
listener_says() {
    local line
    while read -r -u 8 "${@:2}" line; do [[ $line != "$1"* ]] || return 0; done
    return 1
}

take_from_a_host() {
    # The operator may have opened it in another way.
    open_port || true
    exec 8< <(exec systemd-socket-activate --listen "$way" --accept --inetd \
        bash -c "${take//$'\n'/; }" take "$digest" "$file" "$size" "$(scaled 10)" 2>&1 >/dev/null </dev/null)
    listener=$!
    listener_says Listening -t "$(scaled 10)" || return
    echo "listening $listener"
    listener_says connected -t "$(scaled 10)" && listener_says ended || return
    kill "$listener"
    listener=''
    close_port
    # The port is free once nothing writes here.
    cat <&8 >/dev/null
}

case $way in
upload) got=$(receive | sha256sum) || got='' ;;
gzip) got=$(receive | gzip -d | tee "$file" | sha256sum) || got='' ;;
*) take_from_a_host && got=$(sha256sum <"$file") || got='' ;;
esac
if [[ $got != "$digest "* ]]; then
    echo 'a file arrived damaged or cut short' >&2
    exit 78
fi
case $way in
upload) mv "$upload" "$file" ;;
gzip) rm "$upload" ;;
esac

{ read -r _ && read -r _ size_kb _ free_kb _; } < <(df -Pk "$state_dir")
# kubelet evicts pods below 15%.
[[ ! -e /var/lib/kubelet/pki/kubelet-client-current.pem ]] || free_kb=$((free_kb - size_kb * 15 / 100))
if [[ $keep == keep ]] && ((free_kb > 4 << 20)) && ln -f "$file" "$state_dir/shared/$digest"; then
    echo 'arrived kept'
else
    echo arrived
fi
