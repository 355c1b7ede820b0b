# shellcheck shell=bash
# Prints each connection that containerd or ctr has open, and the bytes that it has received. containerd's
# own count moves only by whole megabytes a layer, which on a shared line can be minutes apart.
connections() {
    ss -Htinp state established | awk '
        /^[0-9]/ { own = /users:\(\("(ctr|containerd)",/; name = $3 }
        own && match($0, /bytes_received:[0-9]+/) { print name, substr($0, RSTART + 15, RLENGTH - 15) }'
}
