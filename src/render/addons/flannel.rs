//! Flannel, over VXLAN.

use serde_json::{Map, Value};

use super::objects::literal;
use super::{Error, Objects};
use crate::spec::Spec;

pub fn fit(objects: &mut Objects, spec: &Spec, interface: Option<&str>) -> Result<(), Error> {
    if spec.network.pods.addr().is_ipv6() {
        return Err(Error::Unsupported("with an IPv6 pod range"));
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
