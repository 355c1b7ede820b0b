//! What the phase decides, on made-up facts. What it then does is tested on lab hosts.

use std::collections::BTreeMap;

use serde_json::json;
use time::OffsetDateTime;

use super::certificates;
use super::members::{self, Need};
use crate::facts::{Cluster, HostFacts, Live, Survey};
use crate::kube::etcd::Member;
use crate::pki::{self, Authority, Role};
use crate::render::etcd as render;
use crate::spec::{Spec, fixture, fixture_yaml};

type Facts = BTreeMap<String, HostFacts>;

fn spec(etcd_hosts: &str) -> Spec {
    fixture(&format!("{}etcd:\n  hosts: {etcd_hosts}\n", fixture_yaml(1, 3, "calico_datastore: etcd")))
}

fn three() -> Spec {
    spec("{cp1: , w1: , w2: }")
}

fn bare() -> Facts {
    ["cp1", "w1", "w2", "w3"].map(|host| (host.to_owned(), HostFacts::default())).into()
}

fn survey(spec: &Spec, cluster: Cluster, facts: Facts) -> Survey {
    Survey::new(spec, cluster, facts, BTreeMap::new())
}

/// As our first install of `three` leaves the hosts.
fn founded(held_a_cluster: bool) -> Facts {
    let (before, mut facts) = (survey(&three(), Cluster::Absent, bare()), bare());
    for (member, _) in members::needs(&before) {
        let environment = render::environment(&before.spec, &member, &members::founding_seed(&before));
        let host = facts.get_mut(&member.host).unwrap();
        host.etcd_files.insert(render::ENVIRONMENT_PATH.to_owned(), environment);
        host.etcd_files.insert(render::UNIT_PATH.to_owned(), render::UNIT.to_owned());
        host.owned.insert(render::ENVIRONMENT_PATH.to_owned());
        host.enabled.insert("etcd".to_owned());
        (host.kube.etcd_data, host.kube.etcd_held_a_cluster) =
            (Some("/var/lib/etcd".to_owned()), held_a_cluster);
    }
    facts
}

/// Lists the three voters, and `w3` as a learner if asked.
fn live(learner: bool) -> Cluster {
    let hosts = [("cp1", 11), ("w1", 21), ("w2", 22), ("", 23)].into_iter().take(3 + usize::from(learner));
    let members = hosts.map(|(name, n)| Member {
        name: name.to_owned(),
        peer_urls: vec![render::peer_url([192, 0, 2, n].into())],
        learner: name.is_empty(),
        ..Member::default()
    });
    Cluster::Live(Box::new(Live {
        peers: Default::default(),
        ours: true,
        config: json!({"etcd": {"external": {}}}),
        etcd: Ok(members.collect()),
        healthy: Vec::new(),
        ca_pem: String::new(),
        ca_hash: String::new(),
        record: None,
        addons: Vec::new(),
        others_addons: Default::default(),
        shows_cluster_info: false,
        confines_system_pods: false,
        dns_address: None,
        cipher: None,
        config_maps: BTreeMap::new(),
        nodes: Vec::new(),
    }))
}

fn needs(spec: &Spec, cluster: Cluster, facts: Facts) -> Vec<String> {
    let word = |need| match need {
        Ok(Need::Keep { outdated, .. }) => if outdated { "restart" } else { "keep" }.to_owned(),
        Ok(need) => format!("{need:?}"),
        Err(crate::finding::Finding { id, .. }) => id,
    };
    members::needs(&survey(spec, cluster, facts)).into_iter().map(|(_, need)| word(need)).collect()
}

#[test]
fn a_whole_etcd_from_a_run_that_failed_later_is_kept_and_half_of_one_is_made_again() {
    assert_eq!(needs(&three(), Cluster::Absent, founded(false)), ["keep"; 3]);
    let mut half = founded(false);
    half.insert("w2".to_owned(), HostFacts::default());
    let again = ["Found { leftovers: true }", "Found { leftovers: true }", "Found { leftovers: false }"];
    assert_eq!(needs(&three(), Cluster::Absent, half), again);
    assert_eq!(needs(&spec("{w1: }"), Cluster::Absent, founded(false)), ["Found { leftovers: true }"]);
}

#[test]
fn data_that_is_not_ours_or_that_held_a_cluster_is_never_moved() {
    let mut theirs = bare();
    theirs.get_mut("w1").unwrap().kube.etcd_data = Some("/var/lib/etcd".to_owned());
    assert_eq!(needs(&three(), Cluster::Absent, theirs)[1], "etcd-data-present");

    let mut removed_once = founded(true);
    removed_once.insert("w3".to_owned(), removed_once["w2"].clone());
    assert_eq!(needs(&spec("{w1: , w3: }"), live(false), removed_once)[1], "etcd-data-present");
}

#[test]
fn an_outage_founds_nothing() {
    let mut facts = founded(true);
    facts.insert("w2".to_owned(), HostFacts::default());
    let down = Cluster::Down { witnesses: Vec::new(), why: String::new() };
    assert_eq!(needs(&three(), down, facts), ["keep", "keep", "Leave"]);
}

#[test]
fn a_new_member_changes_no_other_whatever_its_place_in_the_group() {
    let join = "Join { leftovers: false, listed_as_voter: false }";
    for learner_was_added in [false, true] {
        let needs = needs(&spec("{w3: , w2: , w1: , cp1: }"), live(learner_was_added), founded(true));
        assert_eq!(needs, ["keep", "keep", "keep", join]);
    }
}

#[test]
fn a_member_that_lost_its_data_joins_anew_and_a_changed_setting_restarts_the_rest() {
    let (mut spec, mut facts) = (three(), founded(true));
    spec.etcd.extra_args.insert("snapshot-count".to_owned(), "5000".to_owned());
    facts.insert("w2".to_owned(), HostFacts::default());
    let needs = needs(&spec, live(false), facts);
    assert_eq!(needs, ["restart", "restart", "Join { leftovers: false, listed_as_voter: true }"]);
}

#[test]
fn the_members_ca_is_the_clusters_and_a_new_worker_lacks_only_its_own_pair() {
    let now = OffsetDateTime::now_utc();
    let [ours, stale] = [(); 2].map(|()| Authority::create(now).unwrap().pair().cert.clone());
    let mut facts = founded(true);
    for (host, ca) in [("cp1", &ours), ("w1", &ours), ("w3", &stale)] {
        facts.get_mut(host).unwrap().etcd_files.insert(pki::CA_CERT.to_owned(), ca.clone());
    }
    let with_newcomer = survey(&spec("{w3: , cp1: , w1: , w2: }"), live(false), facts.clone());
    assert_eq!(certificates::authority(&with_newcomer), Ok(Some(ours.as_str())));

    let seen = survey(&three(), live(false), facts.clone());
    let mut wanted = certificates::required(&seen);
    wanted.retain(|wanted| wanted.host == "w3");
    let needed = certificates::needed(seen.spec.host("w3").unwrap(), &facts["w3"], &wanted, Some(&ours), now);
    assert_eq!((needed.ca_cert, needed.ca_key), (true, false));
    assert_eq!(needed.to_issue().map(|wanted| wanted.role).collect::<Vec<_>>(), [Role::Node]);

    facts.get_mut("w2").unwrap().etcd_files.insert(pki::CA_CERT.to_owned(), stale);
    assert_eq!(
        certificates::authority(&survey(&three(), live(false), facts)).unwrap_err().id,
        "etcd-ca-differs"
    );
}
