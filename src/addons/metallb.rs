//! MetalLB, in layer 2 and with its own BGP speaker.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use semver::Version;
use serde_json::{Value, json};

use super::{Addon, Check, Error, Objects, OnHosts, Port, Source};
use crate::artifacts::Upstream;
use crate::spec::{MetalLb, MetalLbPeer, Part, Pool, Spec};

const NAMESPACE: &str = "metallb-system";

impl Addon for MetalLb {
    fn name(&self) -> &'static str {
        "MetalLB"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::ServiceLb
    }

    fn source(&self, spec: &Spec) -> Source {
        let upstream =
            Upstream::in_tree("metallb", "metallb/metallb", "config/manifests/metallb-native.yaml");
        Source::Manifest(upstream.at(spec, &self.version))
    }

    fn fit(&self, objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
        fit(objects, spec)
    }

    fn configuration(&self) -> Result<Objects, Error> {
        configuration(&self.pools, &self.peers)
    }

    fn main_image(&self) -> Option<String> {
        Some(format!("quay.io/metallb/speaker:v{}", self.version))
    }

    fn on_hosts(&self, _: &Spec) -> OnHosts {
        let members = Port::tcp(7946, "MetalLB", "speaker");
        OnHosts { ports: vec![members, Port { is_udp: true, ..members }], ..OnHosts::default() }
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        Vec::from_iter((!self.pools.is_empty()).then_some(Check::BalancesLoad))
    }
}

fn fit(objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
    objects.pod("Deployment", "controller")?.tolerate_control_planes();
    let mut speaker = objects.pod("DaemonSet", "speaker")?.tolerate(None).container("speaker")?;
    // kubeadm labels control planes so that no speaker announces from them, even where pods run there.
    if spec.control_planes().any(|host| host.roles.worker) || !spec.hosts.iter().any(|host| host.roles.worker)
    {
        speaker.add_arg("--ignore-exclude-lb");
    }
    Ok(())
}

pub(super) fn configuration(pools: &[Pool], peers: &[MetalLbPeer]) -> Result<Objects, Error> {
    let mut objects = Objects::default();
    for pool in pools {
        let addresses: Vec<String> = pool.ranges.iter().map(ToString::to_string).collect();
        let spec = json!({"addresses": addresses, "autoAssign": pool.auto_assign, "avoidBuggyIPs": pool.avoid_buggy_ips});
        objects.push(resource("v1beta1", "IPAddressPool", &pool.name, spec))?;
        let mut spec = json!({"ipAddressPools": [pool.name]});
        if pool.layer2 {
            objects.push(resource("v1beta1", "L2Advertisement", &pool.name, spec.clone()))?;
        }
        if !pool.only_to.is_empty() {
            spec["peers"] = json!(pool.only_to);
        }
        if pool.bgp {
            objects.push(resource("v1beta1", "BGPAdvertisement", &pool.name, spec))?;
        }
    }
    for MetalLbPeer { name, local_as, port, peer } in peers {
        let mut spec = json!({"myASN": local_as, "peerASN": peer.asn, "peerAddress": peer.address});
        if let Some(port) = port {
            spec["peerPort"] = (*port).into();
        }
        if peer.multihop {
            spec["ebgpMultiHop"] = true.into();
        }
        if let Some(password) = &peer.password {
            let secret = format!("bgp-peer-{name}");
            spec["passwordSecret"] = json!({"name": secret, "namespace": NAMESPACE});
            objects.push(Secret {
                metadata: metadata(&secret),
                type_: Some("kubernetes.io/basic-auth".to_owned()),
                data: Some([("password".to_owned(), ByteString(password.expose().into()))].into()),
                ..Secret::default()
            })?;
        }
        objects.push(resource("v1beta2", "BGPPeer", name, spec))?;
    }
    Ok(objects)
}

fn metadata(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), namespace: Some(NAMESPACE.to_owned()), ..ObjectMeta::default() }
}

fn resource(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("metallb.io/{version}"), "kind": kind, "metadata": metadata(name), "spec": spec})
}
