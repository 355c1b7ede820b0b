# shellcheck shell=bash disable=SC2154
# For scripts that put in place the files that files.sh has staged, and may have to take them back.
stage=$state_dir/staged

commit_staged() {
    local mode path
    [[ -s $stage/list ]] || return 0
    while read -r mode path; do
        if [[ -e $path ]]; then cp -a -- "$path" "$stage$path.before"; fi
        if [[ $mode == absent ]]; then rm -f -- "$path"; else place "$path" "$mode" <"$stage$path"; fi
    done <"$stage/list"
    if grep -q ' /etc/systemd/' "$stage/list"; then systemctl daemon-reload; fi
}

revert_staged() {
    local path
    [[ -s $stage/list ]] || return 0
    while read -r _ path; do
        if [[ -e $stage$path.before ]]; then mv -f -- "$stage$path.before" "$path"; else rm -f -- "$path"; fi
    done <"$stage/list"
    systemctl daemon-reload
}

trap 'rm -rf "$stage"' EXIT
