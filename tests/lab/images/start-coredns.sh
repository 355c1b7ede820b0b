#!/bin/sh
# The lab's CoreDNS is older than the `disable` lines in kubeadm's Corefile, and refuses them.
# Called as `-conf FILE`; the root file system is read-only, and /dev/shm is not.
set -e
sed '/^[[:space:]]*disable /d' "$2" >/dev/shm/Corefile
exec /coredns -conf /dev/shm/Corefile
