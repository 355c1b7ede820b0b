//! kube-vip as a static pod. It keeps its release and its leases, or two hosts would hold one address.

use serde_json::{Value, json};

use super::flags::{self, Component, Flags, Sides};
use super::{Comparison, Member};
use crate::facts::{image_version, split_image};
use crate::kube::pod_variables as variables;
use crate::render::kube_vip::{self as render, Credentials, Placement};
use crate::spec::setting;

const COMPONENT: Component = Component {
    name: "kube-vip",
    extra_flags: setting::KEELWRIGHT_KUBE_VIP_ENV,
    feed: None,
    fixed: &["port"],
};
/// Ours say the same in their own way.
const NOT_COPIED: &str =
    "vip_nodename address vip_address vip_cidr vip_subnet bgp_routerid bgp_routerinterface";

fn is_on(variables: &Flags, name: &str) -> bool {
    variables.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub fn compare(c: &mut Comparison) {
    let planes = c.control_planes().into_iter();
    let pods: Vec<(Member, Value)> =
        planes.filter_map(|it| Some((it, it.setup.node.kube_vip_pod()?))).collect();
    let (Some((_, first)), before) = (pods.first(), c.findings.len()) else { return };
    if let Some((member, _)) =
        pods.iter().find(|(it, pod)| is_on(&variables(pod), "cp_enable") && it.setup.node.api_vip().is_none())
    {
        let why = "kube-vip holds the API's address, and finds it by a name or by DHCP";
        return c.refuse([member.name], why, "write the address itself in its manifest");
    }
    switches(c, first);
    for (member, pod) in &pods {
        let interface =
            variables(pod).remove("vip_interface").filter(|_| c.spec.endpoint.kube_vip.bgp.is_none());
        if let Some(interface) = interface.filter(|it| member.node.vip_interface.as_ref() != Some(it)) {
            c.offer(setting::KUBE_VIP_INTERFACE, Some(member.name), interface);
        }
    }
    if c.findings.len() > before || !render::is_wanted(c.spec) {
        return;
    }
    let mut all = Vec::new();
    for (member, pod) in pods {
        let placement = Placement {
            interface: member.node.vip_interface.clone().unwrap_or_default(),
            address: member.node.ip,
        };
        let ours = variables(&json!(render::pod(c.spec, &placement, Credentials::Admin)));
        let mut sides = Sides { member, running: variables(&pod), ours };
        NOT_COPIED.split(' ').for_each(|name| _ = sides.set_aside(name));
        let of_peers = ["bgp_peers", "bgp_peeraddress", "bgp_peeras", "bgp_peerpass"];
        if of_peers.iter().filter(|name| sides.set_aside(name)).count() > 0 {
            c.name_change([member.name], "kube-vip takes its BGP peers from the inventory");
        }
        all.push(sides);
    }
    flags::compare(c, &COMPONENT, &all);
}

fn switches(c: &mut Comparison, pod: &Value) {
    let (running, ours) = (variables(pod), c.spec.endpoint.kube_vip.clone());
    if is_on(&running, "bgp_enable") != ours.bgp.is_some() && render::is_wanted(c.spec) {
        let fix = "make kube_vip_bgp_enabled, and the peers, say what runs";
        c.refuse(None, "kube-vip and the inventory disagree on whether to use BGP", fix);
    }
    if is_on(&running, "svc_enable") && !render::announces_services(c.spec) {
        c.offer(setting::KUBE_VIP_SERVICES_ENABLED, None, true);
        if !render::holds_api(c.spec) {
            c.offer(setting::KUBE_VIP_ENABLED, None, true);
        }
    }
    let method = running.get("lb_fwdmethod").map_or("local", String::as_str);
    let balance = Some(method).filter(|_| is_on(&running, "lb_enable"));
    if render::holds_api(c.spec) && balance != ours.balance.as_deref() {
        c.offer(setting::KUBE_VIP_LB_ENABLE, None, balance.is_some());
        balance.into_iter().for_each(|method| c.offer(setting::KUBE_VIP_LB_FWDMETHOD, None, method));
        // It decides the image's name.
        return;
    }
    let (image, our_image) =
        (pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default(), render::image(c.spec));
    match (image_version(image), split_image(image)) {
        (Some(version), _) if version != ours.version || !c.spec.is_set(setting::KUBE_VIP_VERSION) => {
            c.offer(setting::KUBE_VIP_VERSION, None, version.to_string());
        }
        (Some(_), Some((name, _))) if split_image(&our_image).is_some_and(|ours| ours.0 != name) => {
            c.offer(setting::KUBE_VIP_IMAGE_REPO, None, name);
        }
        (Some(_), _) => {}
        (None, _) => c.refuse(
            None,
            format!("kube-vip's image {image} names no release"),
            "give it a tag such as v1.0.3",
        ),
    }
}
