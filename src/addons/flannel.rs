//! Flannel, over VXLAN.

use semver::Version;
use serde_json::{Map, Value};

use super::objects::literal;
use super::{Addon, Error, IPTABLES, Leftovers, Objects, OnHosts, Port, Source};
use crate::artifacts::Upstream;
use crate::spec::{Flannel, Part, Spec};

impl Addon for Flannel {
    fn name(&self) -> &'static str {
        "Flannel"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::PodNetwork
    }

    fn source(&self, spec: &Spec) -> Source {
        let upstream = Upstream::in_tree("flannel", "flannel-io/flannel", "Documentation/kube-flannel.yml");
        Source::Manifest(upstream.at(spec, &self.version))
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        fit(objects, spec, self.interface.as_deref())
    }

    fn main_image(&self) -> Option<String> {
        Some(format!("ghcr.io/flannel-io/flannel:v{}", self.version))
    }

    fn on_hosts(&self, spec: &Spec) -> OnHosts {
        let rules: &[&str] = if spec.kube_proxy.mode == "nftables" { &["nf_tables"] } else { &IPTABLES };
        OnHosts {
            ports: vec![Port::tunnel(8472)],
            modules: [rules, &["vxlan"]].concat(),
            cni_config: Some("10-flannel.conflist"),
            keeps_to_node_range: true,
            leftovers: Leftovers {
                devices: &["cni0", "flannel.1"],
                files: &["/run/flannel/subnet.env", "/opt/cni/bin/flannel"],
                ..Leftovers::default()
            },
            ..OnHosts::default()
        }
    }
}

fn fit(objects: &mut Objects, spec: &Spec, interface: Option<&str>) -> Result<(), Error> {
    if spec.network.pods.addr().is_ipv6() {
        return Err(Error::Unsupported("with an IPv6 pod CIDR"));
    }
    let configuration = &mut objects.find("ConfigMap", "kube-flannel-cfg")?["data"];
    let text =
        configuration["net-conf.json"].as_str().ok_or_else(|| Error::Lacks("net-conf.json".to_owned()))?;
    let mut network: Map<String, Value> = serde_json::from_str(text)?;
    network.insert("Network".to_owned(), spec.network.pods.to_string().into());
    network.insert("EnableNFTables".to_owned(), (spec.kube_proxy.mode == "nftables").into());
    configuration["net-conf.json"] = serde_json::to_string_pretty(&network)?.into();
    let configuration = configuration.clone();

    let mut flanneld = objects
        .pod("DaemonSet", "kube-flannel-ds")?
        .restart_with(&configuration)
        .tolerate(None)
        .container("kube-flannel")?;
    // Left alone it takes the default route's interface, and there perhaps a VIP, not the node's address.
    flanneld.set_env_from_field("NODE_IP", "status.hostIP");
    flanneld.add_arg(format!("--iface={}", interface.map_or("$(NODE_IP)".to_owned(), literal)));
    Ok(())
}
