# shellcheck shell=bash
# files.sh ROOT [PATH MODE CONTENT]...: the mode `absent` removes the file.
# With a ROOT the files are only staged below it, and ROOT/list names each with its mode.
root=$1
shift
if [[ -n $root ]]; then
    rm -rf "$root"
    make_state_dir
    install -d -m 700 "$root"
fi
units=
while (($#)); do
    if [[ -n $root ]]; then
        mkdir -p "$root${1%/*}"
        printf %s "$3" >"$root$1"
        printf '%s %s\n' "$2" "$1" >>"$root/list"
    elif [[ $2 == absent ]]; then
        rm -f -- "$1"
    else
        printf %s "$3" | place "$1" "$2"
    fi
    if [[ -z $root && $1 == /etc/systemd/* ]]; then units=changed; fi
    shift 3
done
if [[ -n $units ]]; then systemctl daemon-reload; fi
