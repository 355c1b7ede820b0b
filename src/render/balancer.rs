//! HAProxy and keepalived. They run under units of our own, so the host's own setup of either is untouched.

use std::net::IpAddr;

use super::File;
use crate::spec::{Layout, Node, Spec};

pub const HAPROXY_UNIT: &str = "keelwright-haproxy";
pub const KEEPALIVED_UNIT: &str = "keelwright-keepalived";
pub const KEEPALIVED_CONFIG: &str = "/etc/keelwright/keepalived.conf";
const HAPROXY_CONFIG: &str = "/etc/keelwright/haproxy.cfg";

/// Each unit with its files on this host, which are none where it is not to run.
pub fn services(spec: &Spec, layout: &Layout, node: &Node) -> [(&'static str, Vec<File>); 2] {
    let bind =
        |(port, is_public): (u16, bool)| format!("{}:{port}", if is_public { "" } else { "127.0.0.1" });
    let binds: Vec<String> = spec.endpoint.haproxy_ports(node.roles).into_iter().map(bind).collect();
    let haproxy = (!binds.is_empty()).then(|| haproxy_config(spec, &api_servers(layout), &binds));
    let vips = spec.endpoint.keepalived_vips();
    let keepalived =
        (node.roles.control_plane && !vips.is_empty()).then(|| keepalived_config(layout, node, &vips));
    [
        (HAPROXY_UNIT, haproxy, include_str!("haproxy.service")),
        (KEEPALIVED_UNIT, keepalived, include_str!("keepalived.service")),
    ]
    .map(|(unit, config, service)| {
        let [config_path, unit_path] = paths(unit);
        let files = config.map(|it| vec![File::config(config_path, &it), File::config(unit_path, service)]);
        (unit, files.unwrap_or_default())
    })
}

/// Of the unit's configuration, and of the unit itself.
pub fn paths(unit: &str) -> [String; 2] {
    let config = if unit == HAPROXY_UNIT { HAPROXY_CONFIG } else { KEEPALIVED_CONFIG };
    [config.to_owned(), format!("/etc/systemd/system/{unit}.service")]
}

/// HAProxy listening on `binds`, in front of every API server. Reads on HAProxy 1.8 and later.
pub fn haproxy_config(spec: &Spec, servers: &[IpAddr], binds: &[String]) -> String {
    let binds: String = binds.iter().map(|bind| format!("    bind {bind}\n")).collect();
    let mut servers = servers.to_vec();
    servers.sort();
    let port = spec.control_plane.api_port;
    let servers: String = servers.iter().map(|ip| format!("    server {ip} {ip}:{port}\n")).collect();
    format!(
        "global
    log /dev/log daemon notice
    maxconn 8000
    hard-stop-after 1h

defaults
    mode tcp
    log global
    timeout connect 2s
    timeout check 5s
    # Watches and `kubectl exec` stay quiet for long.
    timeout client 4h
    timeout server 4h
    retries 5
    option redispatch 1

listen kubernetes-api
{binds}    balance leastconn
    option httpchk GET /readyz
    # An API server without anonymous access answers 401.
    http-check expect rstatus ^(200|401)$
    default-server check check-ssl verify none inter 1s fall 3 rise 1 on-marked-down shutdown-sessions
{servers}"
    )
}

fn api_servers(layout: &Layout) -> Vec<IpAddr> {
    layout.control_planes().map(|node| node.access_ip).collect()
}

/// A backup waits longer for each point that it lacks. With equal priorities two would take the VIP at the same
/// moment, and the subnet might believe the one that then yields.
fn priority(peers: &[IpAddr], own: IpAddr) -> usize {
    let rank = peers.iter().filter(|peer| **peer < own).count();
    250usize.saturating_sub(40 * rank).max(1)
}

/// No host takes the VIP back, so it moves only when its holder or that one's HAProxy fails.
/// keepalived ignores a script with a link in its path, as `/bin` often is, so it is left to find `systemctl`.
fn keepalived_config(layout: &Layout, node: &Node, vips: &[(IpAddr, u8)]) -> String {
    let interface = node.vip_interface.as_deref().unwrap_or_default();
    let mut peers: Vec<IpAddr> =
        layout.control_planes().map(|peer| peer.ip).filter(|ip| *ip != node.ip).collect();
    peers.sort();
    let priority = priority(&peers, node.ip);
    // With an empty list keepalived would fall back to multicast, so a lone host speaks to itself.
    if peers.is_empty() {
        peers.push(IpAddr::from([127, 0, 0, 1]));
    }
    let peers: String = peers.iter().map(|peer| format!("        {peer}\n")).collect();
    let ip = node.ip;
    let mut config = format!(
        "global_defs {{
    enable_script_security
    script_user root
    # Should two hosts have announced the VIP at once, the winner soon does so again.
    vrrp_garp_master_delay 1
    vrrp_garp_master_refresh 60
}}

vrrp_script haproxy {{
    script \"systemctl is-active --quiet {HAPROXY_UNIT}\"
    interval 2
    timeout 10
    fall 2
}}
"
    );
    for ((vip, router_id), name) in vips.iter().zip(["kubernetes_api", "kubernetes_api_second"]) {
        config += &format!(
            "
vrrp_instance {name} {{
    state BACKUP
    nopreempt
    priority {priority}
    advert_int 1
    interface {interface}
    virtual_router_id {router_id}
    unicast_src_ip {ip}
    unicast_peer {{
{peers}    }}
    virtual_ipaddress {{
        {vip}/32
    }}
    track_script {{
        haproxy
    }}
}}
"
        );
    }
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_of_seven_control_planes_have_the_same_priority() {
        let planes: Vec<IpAddr> = [9, 10, 11, 12, 13, 14, 100].map(|last| [192, 0, 2, last].into()).into();
        let priorities: Vec<usize> = planes.iter().map(|own| priority(&planes, *own)).collect();
        assert_eq!(priorities, [250, 210, 170, 130, 90, 50, 10]);
    }
}
