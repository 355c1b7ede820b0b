# shellcheck shell=bash
# kube_vip.sh PATH MANIFEST: writes kube-vip's static pod and sees it run.
# It exits with status 0 on a wrong setting, so only a process that stays counts.

running() {
    grep -lszE '^(vip_nodename|vip_arp|cp_enable)=' /proc/[0-9]*/environ || true
}

replaced=
if ! cmp -s -- "$1" <(printf %s "$2"); then
    replaced=$(running)
    printf %s "$2" | place "$1" 600
fi

stays() {
    local process
    process=$(running | grep -vxF -- "${replaced:-none}" | sed -n 1p) || return 1
    sleep 3
    [[ -e $process ]]
}

began=$(mktemp)
trap 'rm -f "$began"' EXIT
until=$((SECONDS + 120))
until stays; do
    # Each start has a log of its own.
    mapfile -t logs < <(find /var/log/pods -path '*/kube-system_kube-vip-*.log' -newer "$began" 2>/dev/null | sort -V)
    if ((${#logs[@]} >= 3 || (SECONDS > until && ${#logs[@]}))); then
        tail -qn 8 "${logs[@]: -2}" | cut -d ' ' -f 4- >&2
        exit 1
    fi
    complaints=$(journalctl --unit kubelet --since "@$(stat -c %Y "$began")" --output cat --no-pager | grep kube-vip || true)
    if [[ $complaints == *ErrImagePull* ]] || ((SECONDS > until)); then
        tail -n 3 <<<"$complaints" >&2
        exit 1
    fi
    sleep 0.5
done
