//! Calico, on the Kubernetes datastore.

use super::{Error, Objects};
use crate::spec::{Calico, Spec};

pub fn fit(objects: &mut Objects, spec: &Spec, calico: &Calico) -> Result<(), Error> {
    if calico.etcd_datastore {
        return Err(Error::Unsupported("on the etcd datastore; set calico_datastore to kdd"));
    }
    if spec.network.pods.addr().is_ipv6() {
        return Err(Error::Unsupported("with an IPv6 pod range"));
    }
    let configuration = &mut objects.find("ConfigMap", "calico-config")?["data"];
    if let Some(mtu) = calico.mtu {
        configuration["veth_mtu"] = mtu.to_string().into();
    }
    let configuration = configuration.clone();

    let mut node =
        objects.pod("DaemonSet", "calico-node")?.restart_with(&configuration).container("calico-node")?;
    node.set_env("CALICO_IPV4POOL_CIDR", &spec.network.pods.to_string());
    let (vxlan, ipip) = match calico.encapsulation.as_str() {
        mode if calico.vxlan => (mode, "Never"),
        mode => ("Never", mode),
    };
    node.set_env("CALICO_IPV4POOL_VXLAN", vxlan);
    node.set_env("CALICO_IPV4POOL_IPIP", ipip);
    // Calico's own default is the first address that it finds, which may be a VIP.
    node.set_env(
        "IP_AUTODETECTION_METHOD",
        calico.ip_auto_method.as_deref().unwrap_or("kubernetes-internal-ip"),
    );
    Ok(())
}
