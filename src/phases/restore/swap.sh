# shellcheck shell=bash disable=SC2154
# swap.sh [PATH TEXT]...: keeps a copy of the old data with its keys, and puts the restored data and these keys in their place.
stop_control_plane
[[ $member == none ]] || finish_swap
if [[ $member == none ]]; then
    keep_copy
elif [[ -d $restored/member ]]; then
    keep_copy "$data_dir"
    [[ ! -e $data_dir/member ]] || mv "$data_dir/member" "$restored/old"
    mv "$restored/member" "$data_dir/member"
else
    # It is there, and has been emptied, if this script has run already.
    [[ -d $restored ]] || die "the restored data has gone from $restored"
fi
while (($#)); do
    if [[ ! -f $1 ]] || ! cmp -s "$1" <(printf %s "$2"); then
        if [[ $1 == /etc/kubernetes/pki/* ]]; then
            # These are kubeadm's to remove. As files of ours, `reset` would put the old ones back.
            mkdir -p "${1%/*}"
            (umask 077 && printf %s "$2" >"$1.part")
            [[ $1 == *.key ]] || chmod 644 "$1.part"
            flush "$1.part"
            mv "$1.part" "$1"
        else
            printf %s "$2" | place "$1" 600
        fi
    fi
    shift 2
done
