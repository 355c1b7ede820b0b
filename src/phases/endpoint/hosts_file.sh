# shellcheck shell=bash
# hosts_file.sh LINES: makes them our block, which comes first so that it wins.

write_block() {
    local rest
    rest=$(sed '/^# BEGIN keelwright$/,/^# END keelwright$/d' "$1")
    # Written in place: the file is often a mount point.
    printf '%s\n' '# BEGIN keelwright' "$2" '# END keelwright' "$rest" >"$1"
}

write_block /etc/hosts "$1"
# cloud-init may write /etc/hosts afresh from its template at every boot.
for template in /etc/cloud/templates/hosts.*.tmpl; do
    if [[ -f $template ]]; then
        sed -i '/^# BEGIN keelwright$/,/^# END keelwright$/d' "$template"
        printf '%s\n' '# BEGIN keelwright' "$1" '# END keelwright' >>"$template"
    fi
done
