#!/usr/bin/env bash
# Fills a guest's disk image with a cached root and the host's own files, in a new mount namespace.
# Arguments: the host's folder, and that root.
set -euo pipefail
home=$1 root=$2

mkdir "$home/work"
mount -t overlay overlay -o "lowerdir=$root,upperdir=$home/disk,workdir=$home/work,volatile" "$home/root"
contexts=/etc/selinux/default/contexts/files/file_contexts
if [[ -e $root$contexts ]]; then chroot "$home/root" setfiles -F "$contexts" /; fi
mkfs.ext4 -q -E lazy_itable_init=1,lazy_journal_init=1 -d "$home/root" "$home/root.img"
