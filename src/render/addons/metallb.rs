//! MetalLB, in layer 2 and with its own BGP speaker.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::{Error, Objects};
use crate::spec::{MetalLbPeer, Pool, Spec};

const NAMESPACE: &str = "metallb-system";

pub fn fit(objects: &mut Objects, spec: &Spec) -> Result<(), Error> {
    // Every worker may be tainted, or have yet to join.
    objects.pod("Deployment", "controller")?.tolerate(Some("node-role.kubernetes.io/control-plane"));
    let mut speaker = objects.pod("DaemonSet", "speaker")?.tolerate(None).container("speaker")?;
    // kubeadm labels control planes so that no speaker announces from them, even where pods run there.
    if spec.control_planes().any(|host| host.roles.worker) || !spec.hosts.iter().any(|host| host.roles.worker)
    {
        speaker.add_arg("--ignore-exclude-lb");
    }
    Ok(())
}

pub fn configuration(pools: &[Pool], peers: &[MetalLbPeer]) -> Result<Objects, Error> {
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
