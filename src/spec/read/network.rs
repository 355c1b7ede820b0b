//! Reads the address ranges, DNS and the pod network.

use std::net::{IpAddr, SocketAddr};

use semver::Version;

use super::Reader;
use crate::edit::Edit;
use crate::spec::{Calico, Network, PodNetwork, names, versions};

const DEFAULT_DOMAIN: &str = "cluster.local";

pub fn read(r: &mut Reader, cluster_name: &str) -> Network {
    let mut upstream_dns = r.list("upstream_dns_servers");
    upstream_dns.retain(|server| {
        let usable = server.parse::<IpAddr>().is_ok() || server.parse::<SocketAddr>().is_ok();
        if !usable {
            let why = format!("has {server:?}, which is no IP address");
            r.refuse("upstream_dns_servers", "address-expected", why, "list the servers by address");
        }
        usable
    });
    Network {
        pods: r.value("kube_pods_subnet"),
        services: r.value("kube_service_addresses"),
        node_prefix: r.value("kube_network_node_prefix"),
        dns_domain: r.opt("dns_domain").unwrap_or_else(|| domain_from_name(r, cluster_name)),
        upstream_dns,
    }
}

fn domain_from_name(r: &mut Reader, name: &str) -> String {
    if r.spelling("cluster_name") != "cluster_name" || r.has("dns_domain") {
        return DEFAULT_DOMAIN.to_owned();
    }
    let Some(why) = names::dns_fault(name) else { return name.to_owned() };
    let why = format!("is also the cluster's DNS domain, but {name:?} {why}");
    let finding = r.finding("cluster_name", "name-invalid", why).fix("set dns_domain to cluster.local");
    r.report(finding.edit(Edit::set("dns_domain", DEFAULT_DOMAIN)));
    DEFAULT_DOMAIN.to_owned()
}

pub fn pod_network(r: &mut Reader, kubernetes: &Version) -> PodNetwork {
    match r.text("kube_network_plugin").as_str() {
        "calico" => PodNetwork::Calico(calico(r, kubernetes)),
        "flannel" => PodNetwork::Flannel {
            version: r.version("flannel_version"),
            interface: r.opt("flannel_interface"),
        },
        "cni" => PodNetwork::Own,
        other => PodNetwork::Later(other.to_owned()),
    }
}

fn calico(r: &mut Reader, kubernetes: &Version) -> Calico {
    let ipip = r.text("calico_ipip_mode");
    let bird = r.text("calico_network_backend") == "bird";
    let vxlan_mode = r
        .opt::<String>("calico_vxlan_mode")
        .unwrap_or_else(|| if ipip == "Never" && !bird { "Always" } else { "Never" }.to_owned());
    let vxlan = vxlan_mode != "Never";
    if vxlan && ipip != "Never" {
        let why =
            format!("is {ipip} while calico_vxlan_mode is {vxlan_mode}, and Calico uses only one of them");
        let finding =
            r.finding("calico_ipip_mode", "settings-contradict", why).fix("set one of them to Never");
        let edit = Edit::set(r.spelling("calico_ipip_mode"), "Never");
        r.report(finding.edit(edit));
    } else if !vxlan && r.text("calico_network_backend") == "vxlan" {
        let why = "is vxlan while calico_vxlan_mode is not, so nothing would route between nodes";
        let finding = r.finding("calico_network_backend", "settings-contradict", why).fix("set it to bird");
        r.report(finding.edit(Edit::set("calico_network_backend", "bird")));
    }
    Calico {
        version: r.opt("calico_version").unwrap_or_else(|| versions::calico_for(kubernetes)),
        vxlan,
        encapsulation: if vxlan { vxlan_mode } else { ipip },
        ip_auto_method: r.opt("calico_ip_auto_method"),
        mtu: r.opt("calico_mtu"),
        etcd_datastore: r.text("calico_datastore") == "etcd",
    }
}
