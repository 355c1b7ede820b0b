//! Calico, on the Kubernetes datastore.

use semver::Version;

use super::{Addon, Error, IPSETS, IPTABLES, Leftovers, Objects, OnHosts, Port, Source};
use crate::artifacts::Upstream;
use crate::spec::{Calico, Part, Spec};

const VXLAN_OVERHEAD: u32 = 50;

impl Addon for Calico {
    fn name(&self) -> &'static str {
        "Calico"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::PodNetwork
    }

    fn source(&self, spec: &Spec) -> Source {
        let path = if self.vxlan { "manifests/calico-vxlan.yaml" } else { "manifests/calico.yaml" };
        Source::Manifest(Upstream::in_tree("calico", "projectcalico/calico", path).at(spec, &self.version))
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        fit(objects, spec, self)
    }

    fn main_image(&self) -> Option<String> {
        let registry = if self.version < Version::new(3, 31, 0) { "docker.io" } else { "quay.io" };
        Some(format!("{registry}/calico/node:v{}", self.version))
    }

    fn on_hosts(&self, _: &Spec) -> OnHosts {
        let tunnel = (self.encapsulation != "Never").then_some(if self.vxlan { "vxlan" } else { "ipip" });
        OnHosts {
            ports: vec![if self.vxlan { Port::tunnel(4789) } else { Port::tcp(179, "Calico's BGP", "bird") }],
            protocols: Vec::from_iter((tunnel == Some("ipip")).then_some((4, "IP-in-IP"))),
            modules: IPTABLES.into_iter().chain(IPSETS).chain(tunnel).collect(),
            oldest_kernel: (self.version >= Version::new(3, 32, 0)).then_some((5, 10)),
            cni_config: Some("10-calico.conflist"),
            directories: vec!["/var/lib/calico".to_owned()],
            largest_packet: self.mtu.map(|mtu| mtu.saturating_add(VXLAN_OVERHEAD)),
            plugin_calls_api: true,
            keeps_to_node_range: false,
            leftovers: Leftovers {
                devices: &["vxlan.calico"],
                files: &[
                    "/etc/cni/net.d/calico-kubeconfig",
                    "/opt/cni/bin/calico",
                    "/opt/cni/bin/calico-ipam",
                ],
                directories: &["/run/calico", "/var/lib/calico", "/var/log/calico"],
                ..Leftovers::default()
            },
        }
    }
}

fn fit(objects: &mut Objects, spec: &Spec, calico: &Calico) -> Result<(), Error> {
    if calico.etcd_datastore {
        return Err(Error::Unsupported("on the etcd datastore; set calico_datastore to kdd"));
    }
    if spec.network.pods.addr().is_ipv6() {
        return Err(Error::Unsupported("with an IPv6 pod CIDR"));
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
