# shellcheck shell=bash disable=SC2154
# For change.sh: sees kube-vip's static pod run. The argument matches the errors of a pull that waiting may cure.
# kube-vip exits with status 0 on a wrong setting, so only a process that stays counts.

take_note() {
    old=$(kube_vip_processes)
    touch "$dir/began"
    note_old_logs
    [[ -e $dir/first ]] || echo "$old" >"$dir/first"
}

stays() {
    local process
    process=$(kube_vip_processes | grep -vxF -- "${old:-none}" | sed -n 1p) || return 1
    sleep 3
    [[ -e $process ]]
}

await_kube_vip() {
    local until=$((SECONDS + $(scaled 240))) pulled='' pulling logs said complaints
    until stays; do
        pulling=$(connections | awk '{ all += $2 } END { if (all > 1e5) printf "%.1f MB", all / 1048576 }')
        if [[ -n $pulling && $pulling != "$pulled" ]]; then
            pulled=$pulling until=$((SECONDS + $(scaled 240)))
            echo "waiting for kube-vip to start: pulling its image, $pulled"
        fi
        mapfile -t logs < <(new_logs kube-vip)
        if ((${#logs[@]} >= 3 || (${#logs[@]} && SECONDS > until))); then
            said=$(tail -qn 8 "${logs[@]}" 2>/dev/null | cut -d ' ' -f 4-) || true
            printf '%s\n' "$said"
            die "kube-vip does not stay up: ${said##*$'\n'}"
        fi
        complaints=$(journalctl --unit kubelet --since "@$(stat -c %Y "$dir/began")" --output cat --no-pager | grep kube-vip || true)
        if [[ $complaints == *ErrImagePull* ]] && ! grep -qiE -- "$argument" <<<"$complaints" || ((SECONDS > until)); then
            tail -n 3 <<<"$complaints"
            die "kubelet has not started kube-vip: ${complaints##*$'\n'}"
        fi
        sleep 0.5
    done
}

start() {
    local manifest=/etc/kubernetes/manifests/kube-vip.yaml record=$state_dir/written/kube-vip.yaml
    [[ ${changed[*]} == *kube-vip* ]] || old=
    # By this copy, a later run tells an edit from a change in the inventory.
    mkdir -p "${record%/*}"
    remember "$record"
    replace "$manifest" "$record"
    echo 'waiting for kube-vip to start'
    await_kube_vip
}

start_again() {
    compgen -G '/etc/kubernetes/manifests/kube-vip.y*' >/dev/null || return 0
    if [[ $old == "$(<"$dir/first")" || ${changed[*]} != */manifests/* ]]; then old=; fi
    # The failed pod's logs and complaints are still about.
    await 240 stays || die 'kube-vip does not come back with its old settings'
}
