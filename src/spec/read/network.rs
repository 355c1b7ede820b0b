//! Reads the address ranges, DNS and the pod network.

use std::net::{IpAddr, SocketAddr};

use semver::Version;
use serde_json::{Map, Value, json};

use super::{Reader, flags};
use crate::edit::{Edit, Scope};
use crate::spec::{Calico, Cilium, Feed, Flannel, Network, PodNetwork, Values, names, setting, versions};

const DEFAULT_DOMAIN: &str = "cluster.local";

pub fn read(r: &mut Reader, cluster_name: &str) -> Network {
    let mut upstream_dns = r.list(setting::UPSTREAM_DNS_SERVERS);
    upstream_dns.retain(|server| {
        let usable = server.parse::<IpAddr>().is_ok() || server.parse::<SocketAddr>().is_ok();
        if !usable {
            let why = format!("has {server:?}, which is no IP address");
            r.refuse(setting::UPSTREAM_DNS_SERVERS, "address-expected", why, "list the servers by address");
        }
        usable
    });
    Network {
        pods: r.value(setting::KUBE_PODS_SUBNET),
        services: r.value(setting::KUBE_SERVICE_ADDRESSES),
        node_prefix: r.value(setting::KUBE_NETWORK_NODE_PREFIX),
        dns_domain: r.opt(setting::DNS_DOMAIN).unwrap_or_else(|| domain_from_name(r, cluster_name)),
        upstream_dns,
    }
}

fn domain_from_name(r: &mut Reader, name: &str) -> String {
    if r.spelling(setting::CLUSTER_NAME) != setting::CLUSTER_NAME.name || r.has(setting::DNS_DOMAIN) {
        return DEFAULT_DOMAIN.to_owned();
    }
    let Some(why) = names::dns_fault(name) else { return name.to_owned() };
    let why = format!("is also the cluster's DNS domain, but {name:?} {why}");
    let finding =
        r.finding(setting::CLUSTER_NAME, "name-invalid", why).fix("set dns_domain to cluster.local");
    r.report(finding.edit(Edit::set(setting::DNS_DOMAIN, DEFAULT_DOMAIN)));
    DEFAULT_DOMAIN.to_owned()
}

pub fn pod_network(r: &mut Reader, kubernetes: &Version) -> PodNetwork {
    match r.text(setting::KUBE_NETWORK_PLUGIN).as_str() {
        "calico" => PodNetwork::Calico(calico(r, kubernetes)),
        "flannel" => PodNetwork::Flannel(Flannel {
            version: r.version(setting::FLANNEL_VERSION),
            interface: r.opt(setting::FLANNEL_INTERFACE),
        }),
        // The charts of earlier releases cannot label their DaemonSet as ours.
        "cilium" if r.opt(setting::CILIUM_VERSION).is_none_or(|it: Version| it >= Version::new(1, 17, 0)) => {
            PodNetwork::Cilium(cilium(r, kubernetes))
        }
        "cni" => PodNetwork::Own,
        other => PodNetwork::Later(other.to_owned()),
    }
}

fn cilium(r: &mut Reader, kubernetes: &Version) -> Cilium {
    let mut map = Map::new();
    let mut set = |values: Value| flags::merge(&mut map, serde_json::from_value(values).unwrap_or_default());
    let hubble = r.flag(setting::CILIUM_ENABLE_HUBBLE);
    set(json!({"hubble": {"enabled": hubble, "relay": {"enabled": hubble}, "ui": {"enabled": hubble}}}));
    set(match r.text(setting::CILIUM_TUNNEL_MODE).as_str() {
        "disabled" => json!({"routingMode": "native"}),
        protocol => json!({"tunnelProtocol": protocol}),
    });
    if r.flag(setting::CILIUM_ENABLE_PORTMAP) {
        set(json!({"cni": {"chainingMode": "portmap"}}));
    }
    set(flags::fed_fields(r, Feed::Cilium).into());
    set(r.map(setting::CILIUM_EXTRA_VALUES).into());
    let free_form = [setting::CILIUM_EXTRA_VALUES, setting::CILIUM_CONFIG_EXTRA_VARS];
    Cilium {
        version: r.opt(setting::CILIUM_VERSION).unwrap_or_else(|| versions::cilium_for(kubernetes)),
        values: Values {
            map,
            has_secrets: free_form.iter().any(|row| r.located(row).is_some_and(|it| it.secret)),
        },
    }
}

fn calico(r: &mut Reader, kubernetes: &Version) -> Calico {
    let ipip = r.text(setting::CALICO_IPIP_MODE);
    let bird = r.text(setting::CALICO_NETWORK_BACKEND) == "bird";
    let vxlan_mode = r
        .opt::<String>(setting::CALICO_VXLAN_MODE)
        .unwrap_or_else(|| if ipip == "Never" && !bird { "Always" } else { "Never" }.to_owned());
    let vxlan = vxlan_mode != "Never";
    if vxlan && ipip != "Never" {
        let why =
            format!("is {ipip} while calico_vxlan_mode is {vxlan_mode}, and Calico uses only one of them");
        let finding =
            r.finding(setting::CALICO_IPIP_MODE, "settings-contradict", why).fix("set one of them to Never");
        let edit = Edit::SetVar {
            scope: Scope::Cluster,
            name: r.spelling(setting::CALICO_IPIP_MODE).to_owned(),
            value: "Never".into(),
        };
        r.report(finding.edit(edit));
    } else if !vxlan && r.text(setting::CALICO_NETWORK_BACKEND) == "vxlan" {
        let why = "is vxlan while calico_vxlan_mode is not, so nothing would route between nodes";
        let finding =
            r.finding(setting::CALICO_NETWORK_BACKEND, "settings-contradict", why).fix("set it to bird");
        r.report(finding.edit(Edit::set(setting::CALICO_NETWORK_BACKEND, "bird")));
    }
    Calico {
        version: r.opt(setting::CALICO_VERSION).unwrap_or_else(|| versions::calico_for(kubernetes)),
        vxlan,
        encapsulation: if vxlan { vxlan_mode } else { ipip },
        ip_auto_method: r.opt(setting::CALICO_IP_AUTO_METHOD),
        mtu: r.opt(setting::CALICO_MTU),
        etcd_datastore: r.text(setting::CALICO_DATASTORE) == "etcd",
    }
}
