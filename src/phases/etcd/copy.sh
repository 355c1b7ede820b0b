# shellcheck shell=bash
# copy.sh FROM TO [FROM TO]...: copies certificates and keys to where a client expects them.
# Prints each file that it wrote.
while (($#)); do
    if ! cmp -s -- "$1" "$2"; then
        mode=644
        if grep -q 'PRIVATE KEY' -- "$1"; then mode=600; fi
        place "$2" "$mode" <"$1"
        echo "$2"
    fi
    shift 2
done
