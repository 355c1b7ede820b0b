# shellcheck shell=bash
# Functions that add our rules to a firewall and take them out again.

ufw_list=/etc/ufw/keelwright.list
ufw_before=/etc/ufw/before.rules
ufw_tag='-m comment --comment keelwright'

# Rules are only added, as removing one for a moment would cut a running node off. So would `ufw reload`:
# connections are not tracked meanwhile, and the packets of a busy one count as invalid afterwards.
open_ufw() {
    local words rule
    while read -ra words; do
        if [[ ${words[0]} != protocol ]]; then
            # ufw skips a rule that it has, but would put our comment on one of the operator's.
            ufw --dry-run "${words[@]}" | grep -q '^Skipping' || ufw "${words[@]}" comment keelwright
            continue
        fi
        # ufw's commands know too few IP protocols.
        read -ra rule <<<"ufw-before-input -p ${words[1]} $ufw_tag -j ACCEPT"
        grep -qxF -- "-A ${rule[*]}" "$ufw_before" || sed -i "0,/^-A ufw-before-input/s//-A ${rule[*]}\n&/" "$ufw_before"
        iptables -C "${rule[@]}" 2>/dev/null || iptables -I "${rule[@]}"
    done <"$ufw_list"
}

# Call before our files are removed.
close_firewall() {
    local words
    if [[ -e $ufw_list ]] && have ufw; then
        while read -ra words; do
            if [[ ${words[0]} == route ]]; then ufw route delete "${words[@]:1}"; else ufw delete "${words[@]}"; fi
        done < <(ufw show added | sed -n "s/^ufw \(.*\) comment 'keelwright'$/\1/p")
        sed -i "/$ufw_tag/d" "$ufw_before"
        ufw reload
    fi
    if [[ -e /etc/firewalld/policies/keelwright-ports.xml ]]; then
        rm -f /etc/firewalld/{policies,zones}/keelwright-*.xml
        if systemctl is-active --quiet firewalld; then firewall-cmd --reload; fi
    fi
}
