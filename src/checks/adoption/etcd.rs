//! External etcd, which has to be laid out as Kubespray does it.

use super::flags::{self, Component, Flags, Sides};
use super::{Comparison, Member};
use crate::pki;
use crate::render::etcd::{self, ENVIRONMENT_PATH, Seed};
use crate::spec::{EtcdMode, Feed, setting};

pub const COMPONENT: Component = Component {
    name: "etcd",
    extra_flags: setting::ETCD_EXTRA_VARS,
    feed: Some(Feed::Etcd),
    fixed: &[
        "name",
        "data-dir",
        "trusted-ca-file",
        "peer-trusted-ca-file",
        "advertise-client-urls",
        "initial-advertise-peer-urls",
    ],
};

const BINARY: &str = "/usr/local/bin/etcd";

pub fn compare(c: &mut Comparison) {
    if c.spec.etcd.mode != EtcdMode::Service {
        return;
    }
    let members: Vec<Member> = c.members().filter(|member| member.host.roles.etcd).collect();
    let sides: Vec<Sides> = members.iter().filter_map(|member| sides(c, *member)).collect();
    flags::compare(c, &COMPONENT, &sides);
    if sides.len() == members.len()
        && c.ours.facts.values().all(|it| !it.etcd_files.contains_key(pki::CA_KEY))
    {
        c.refuse(
            None,
            format!("no member of etcd has {}", pki::CA_KEY),
            "put it on one: new members need certificates",
        );
    }
}

fn sides<'a>(c: &mut Comparison, member: Member<'a>) -> Option<Sides<'a>> {
    let Member { name, node, facts, setup, .. } = member;
    let is_usual = setup.binaries.get("etcd").is_some_and(|path| path == BINARY)
        && setup.arguments.get("etcd").is_some_and(Vec::is_empty);
    let Some(environment) = facts.etcd_files.get(ENVIRONMENT_PATH).filter(|_| is_usual) else {
        let why = format!("its external etcd is not {BINARY} with only the settings of {ENVIRONMENT_PATH}");
        c.refuse(
            [name],
            why,
            "with Kubespray, set etcd_deployment_type to host; no other layout can be kept",
        );
        return None;
    };
    let running = as_flags(environment);
    let own = etcd::Member {
        host: name.to_owned(),
        name: etcd::member_name(running.get("name").map_or(name, String::as_str)),
        listen: node.ip,
        advertise: node.access_ip,
    };
    let mut sides =
        Sides { member, running, ours: as_flags(&etcd::environment(c.spec, &own, &Seed::default())) };
    let groups: [(&[&str], Option<&str>); 4] = [
        // Only a member without data reads them.
        (&["initial-cluster", "initial-cluster-state", "initial-cluster-token"], None),
        (
            &["cert-file", "key-file", "peer-cert-file", "peer-key-file"],
            Some("etcd gets a certificate named after its host"),
        ),
        (
            &["enable-v2"],
            Some("etcd loses ETCD_ENABLE_V2: Kubernetes has no use for the v2 API, and etcd 3.6 has none"),
        ),
        (&["proxy"], Some("etcd loses ETCD_PROXY, which etcd 3.6 no longer has")),
    ];
    for (names, change) in groups {
        let changed = names.iter().filter(|flag| sides.set_aside(flag)).count();
        if let Some(change) = change.filter(|_| changed > 0) {
            c.name_change([name], change);
        }
    }
    Some(sides)
}

fn as_flags(environment: &str) -> Flags {
    let flag = |(name, value): (String, String)| {
        Some((name.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-"), value))
    };
    etcd::variables(environment).into_iter().filter_map(flag).collect()
}
