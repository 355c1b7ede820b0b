# shellcheck shell=bash
# send.sh PATH SHA256 ADDRESS PORT [check]: gives a file to the host that listens there for it.
path=$1 digest=$2 address=$3 port=$4
[[ ! ${5:-} || $(sha256sum 2>/dev/null <"$path") == "$digest "* ]] || exit 78

# bash has no time limit for connecting.
exec 8< <(exec 3>"/dev/tcp/$address/$port" && echo connected && echo "$digest" >&3 && exec timeout "$(scaled 600)" cat "$path" >&3)
sender=$!
if ! read -r -t "$(scaled 3)" -u 8 _; then
    kill "$sender" 2>/dev/null || true
    exit 1
fi
wait "$sender"
