//! HAProxy and keepalived. They run under units of our own, so the host's own setup of either is untouched.

use std::net::IpAddr;

use super::File;
use crate::spec::{Layout, Node, Spec};

pub const HAPROXY_UNIT: &str = "keelwright-haproxy";
pub const KEEPALIVED_UNIT: &str = "keelwright-keepalived";

/// HAProxy listening on `bind`, in front of every API server. Reads on HAProxy 1.8 and later.
pub fn haproxy_config(spec: &Spec, servers: &[IpAddr], bind: &str) -> String {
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
    bind {bind}
    balance leastconn
    option httpchk GET /readyz
    # An API server without anonymous access answers 401.
    http-check expect rstatus ^(200|401)$
    default-server check check-ssl verify none inter 1s fall 3 rise 1 on-marked-down shutdown-sessions
{servers}"
    )
}

pub fn api_servers(layout: &Layout) -> Vec<IpAddr> {
    layout.control_planes().map(|node| node.access_ip).collect()
}

pub fn haproxy_files(spec: &Spec, layout: &Layout, bind: &str) -> Vec<File> {
    vec![
        File::config("/etc/keelwright/haproxy.cfg", &haproxy_config(spec, &api_servers(layout), bind)),
        File::config(format!("/etc/systemd/system/{HAPROXY_UNIT}.service"), include_str!("haproxy.service")),
    ]
}

/// Two clusters on one subnet have different VIPs, and so different ids.
pub fn router_id(vip: IpAddr) -> u8 {
    let last = match vip {
        IpAddr::V4(vip) => vip.octets()[3],
        IpAddr::V6(vip) => vip.octets()[15],
    };
    if last == 0 { 255 } else { last }
}

/// A backup waits longer for each point that it lacks. With equal priorities two would take the VIP at the same
/// moment, and the subnet might believe the one that then yields.
fn priority(peers: &[IpAddr], own: IpAddr) -> usize {
    let rank = peers.iter().filter(|peer| **peer < own).count();
    250usize.saturating_sub(40 * rank).max(1)
}

/// No host takes the VIP back, so it moves only when its holder or that one's HAProxy fails.
/// keepalived ignores a script with a link in its path, as `/bin` often is, so it is left to find `systemctl`.
pub fn keepalived_files(spec: &Spec, layout: &Layout, node: &Node, vip: IpAddr) -> Vec<File> {
    let interface = node.vip_interface.as_deref().unwrap_or_default();
    let router_id = spec.endpoint.router_id.unwrap_or_else(|| router_id(vip));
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
    let config = format!(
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

vrrp_instance kubernetes_api {{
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
    vec![
        File::config("/etc/keelwright/keepalived.conf", &config),
        File::config(
            format!("/etc/systemd/system/{KEEPALIVED_UNIT}.service"),
            include_str!("keepalived.service"),
        ),
    ]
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
