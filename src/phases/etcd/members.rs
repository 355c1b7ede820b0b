//! What each etcd host needs in order to be a healthy member.

use semver::Version;

use crate::facts::{Cluster, HostFacts, Survey};
use crate::finding::Finding;
use crate::kube::etcd::Member as Listed;
use crate::render::etcd::{self as render, Member, Seed};
use crate::spec::{Host, Node, setting};

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// It is one of the first members. `leftovers` are of an attempt that never stored a cluster.
    Found { leftovers: bool },
    /// It joins as a learner. The cluster may still list it from before its data was lost.
    Join { leftovers: bool, listed_as_voter: bool },
    /// It is a member with its data. `environment` is what its settings file should hold.
    Keep { environment: String, outdated: bool },
    /// It is a member that we did not set up.
    Leave,
}

fn listed<'a>(survey: &'a Survey, node: &Node) -> Option<&'a Listed> {
    let name = survey.facts.get(&node.host).and_then(name_in_use);
    let members = survey.live()?.etcd_members().iter();
    // Others' members may advertise a name instead of an address.
    let by_name =
        |member: &Listed| !survey.live().is_some_and(|live| live.ours) && Some(&member.name) == name.as_ref();
    members.into_iter().find(|member| member.is_on(node) || by_name(member))
}

/// Whether the host holds the data of this cluster's etcd.
pub fn holds_data(survey: &Survey, host: &str) -> bool {
    let has_data = survey.facts.get(host).is_some_and(|facts| facts.kube.etcd_data.is_some());
    let members_known = survey.live().is_some_and(|live| live.etcd.is_ok());
    has_data
        && (!members_known || survey.layout.node(host).is_some_and(|node| listed(survey, node).is_some()))
}

pub fn is_healthy(survey: &Survey, host: &str) -> bool {
    survey.layout.node(host).and_then(|node| listed(survey, node)).is_some_and(|member| member.healthy)
}

fn environment_of(facts: &HostFacts) -> Option<&String> {
    facts.etcd_files.get(render::ENVIRONMENT_PATH)
}

fn name_in_use(facts: &HostFacts) -> Option<String> {
    render::variables(environment_of(facts)?).swap_remove("ETCD_NAME")
}

fn set_up_by_us(facts: &HostFacts) -> bool {
    facts.owned.contains(render::ENVIRONMENT_PATH)
}

/// Named after its host and not by its place in the group, which changes when hosts come and go.
pub fn member(survey: &Survey, host: &Host, node: &Node) -> Member {
    let kept = survey.facts.get(&host.name).filter(|_| holds_data(survey, &host.name)).and_then(name_in_use);
    let name = kept.or(host.etcd_member_name.clone()).unwrap_or_else(|| host.name.clone());
    let name = render::member_name(&name);
    Member { host: host.name.clone(), name, listen: node.ip, advertise: node.access_ip }
}

pub fn founding_seed(survey: &Survey) -> Seed {
    let members = survey
        .spec
        .etcd_hosts()
        .filter_map(|host| Some(member(survey, host, survey.layout.node(&host.name)?)));
    let mut peers: Vec<_> = members.map(|member| (member.name, render::peer_url(member.advertise))).collect();
    peers.sort();
    Seed { peers, joins: false }
}

/// The version that the members run, which a new one must run too.
pub fn version_in_use(survey: &Survey) -> Option<&Version> {
    let members =
        survey.spec.etcd_hosts().filter(|host| holds_data(survey, &host.name) && !is_founding(survey));
    members.filter_map(|host| survey.facts.get(&host.name)?.versions.get("etcd")).min()
}

/// There is no cluster yet, and no whole etcd that an earlier run or somebody else made for it.
pub fn is_founding(survey: &Survey) -> bool {
    if !matches!(survey.cluster, Cluster::Absent) {
        return false;
    }
    let seed = founding_seed(survey).peers;
    let is_part = |host: &Host| {
        let Some(facts) = survey.facts.get(&host.name) else { return false };
        let same_seed = environment_of(facts).is_some_and(|text| render::seed_of(text).peers == seed);
        facts.kube.etcd_data.is_some() && (same_seed || !set_up_by_us(facts))
    };
    !survey.spec.etcd_hosts().all(is_part)
}

pub fn needs(survey: &Survey) -> Vec<(Member, Result<Need, Finding>)> {
    let founding = is_founding(survey);
    let known = survey
        .spec
        .etcd_hosts()
        .filter_map(|host| Some((host, survey.layout.node(&host.name)?, survey.facts.get(&host.name)?)));
    known
        .map(|(host, node, facts)| {
            let member = member(survey, host, node);
            let need = need(survey, &member, listed(survey, node), facts, founding);
            (member, need.map_err(|finding| finding.host(&host.name).at(host.place.clone())))
        })
        .collect()
}

fn need(
    survey: &Survey,
    member: &Member,
    listed: Option<&Listed>,
    facts: &HostFacts,
    founding: bool,
) -> Result<Need, Finding> {
    let data = facts.kube.etcd_data.as_ref();
    if !founding && holds_data(survey, &member.host) && listed.is_none_or(|listed| !listed.learner) {
        return Ok(keep(survey, member, facts));
    }
    let resumes = listed.is_some_and(|listed| listed.learner);
    if let Some(folder) = data
        && !resumes
        && (facts.kube.etcd_held_a_cluster || !set_up_by_us(facts))
    {
        return Err(Finding::error(
            "etcd-data-present",
            format!("{folder} holds the data of an etcd that is not this one"),
        )
        .fix(format!("if nothing needs it, stop etcd there and move {folder}/member away")));
    }
    let leftovers = data.is_some() && !resumes;
    let Some(live) = survey.live().filter(|live| live.ours) else {
        return Ok(if founding { Need::Found { leftovers } } else { Need::Leave });
    };
    let members = live.etcd.as_ref().map_err(|why| {
        Finding::error(
            "etcd-unhealthy",
            format!("no member can be added, as etcd does not list its members: {why}"),
        )
        .fix("read `journalctl -u etcd` on the members")
    })?;
    if members.iter().any(|other| other.name == member.name && Some(other) != listed) {
        return Err(Finding::error(
            "etcd-name-taken",
            format!("etcd already has a member named {}", member.name),
        )
        .fix("give the new host another etcd_member_name, or remove the old member first")
        .setting(setting::ETCD_MEMBER_NAME));
    }
    Ok(Need::Join { leftovers, listed_as_voter: listed.is_some_and(|listed| !listed.learner) })
}

fn keep(survey: &Survey, member: &Member, facts: &HostFacts) -> Need {
    let Some(held) = environment_of(facts).filter(|_| set_up_by_us(facts)) else { return Need::Leave };
    let environment = render::environment(&survey.spec, member, &render::seed_of(held));
    let unit = facts.etcd_files.get(render::UNIT_PATH).map(String::as_str);
    let outdated = *held != environment
        || unit != Some(render::UNIT)
        || !facts.enabled.contains("etcd")
        || facts.started_before("etcd", render::ENVIRONMENT_PATH);
    Need::Keep { environment, outdated }
}
