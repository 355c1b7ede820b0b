//! The settings that a cluster records.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Outcome, Vars};
use crate::facts::Record;
use crate::ops::tests::{APPLY, HAPROXY, RESET, errors, remove};
use crate::spec::setting::KUBE_VERSION;
use crate::testing::World;

const RECORD_FORMAT_1: &str = include_str!("../../../../tests/fixtures/record-format-1.json");

fn record(text: &str) -> Option<Result<Record, String>> {
    Some(Record::parse(&BTreeMap::from([(Record::KEY.to_owned(), text.to_owned())])))
}

/// The cluster, and the same with only the settings that the first release recorded.
pub fn with_each_record(world: World) -> [World; 2] {
    let first: Value = serde_json::from_str(RECORD_FORMAT_1).unwrap();
    let mut json = json!(Record::of(&world.spec));
    json["settings"].as_object_mut().unwrap().retain(|key, _| first["settings"].get(key).is_some());
    let mut earlier = world.clone();
    earlier.live.record = record(&json.to_string());
    [world, earlier]
}

#[test]
fn a_record_of_format_1_gives_back_its_settings_and_is_still_written_so() {
    let vars = Vars::of(&[
        HAPROXY,
        "{containerd_storage_dir: /srv/containerd, etcd_data_dir: /srv/etcd, kube_apiserver_port: 7443,
          kube_encrypt_secret_data: true, kube_network_node_prefix: 25, kube_proxy_mode: ipvs}",
    ]);
    let mut world = World::installed(vars.spec());
    let written = json!(Record::of(&world.spec));
    let first: Value = serde_json::from_str(RECORD_FORMAT_1).unwrap();
    assert_eq!(written["format"], first["format"]);
    for (key, value) in first["settings"].as_object().unwrap() {
        assert_eq!(written["settings"][key], *value, "{key}");
    }
    world.live.record = record(RECORD_FORMAT_1);
    let outcome = Outcome::of(&world, Vars::of(&[]).spec());
    assert!(outcome.is_nothing(), "{outcome}");
}

#[test]
fn a_record_that_cannot_be_read_stops_every_operation() {
    let mut world = World::installed(Vars::of(&[]).spec());
    for (record, why) in [
        (record("{\"format\": 1, \"sett"), "does not parse"),
        (record("{\"format\": 1}"), "does not parse"),
        (record("{\"format\": 2, \"settings\": []}"), "has format 2"),
        (Some(Record::parse(&BTreeMap::new())), "has no key cluster.json"),
    ] {
        world.live.record = record;
        for operation in [APPLY, remove("w1"), RESET] {
            let plan = world.plan(&operation);
            assert_eq!(errors(&plan), ["record-unreadable "]);
            assert!(plan.findings[0].message.contains(why), "{}", plan.findings[0].message);
        }
    }
}

#[test]
fn what_runs_outranks_the_record_and_the_survey_keeps_what_was_wanted() {
    let mut world = World::installed(Vars::of(&[]).spec());
    let config = BTreeMap::from([("config.conf".to_owned(), "mode: nftables".to_owned())]);
    world.live.config_maps.insert("kube-proxy".to_owned(), config);
    world.spec = Vars::of(&["kube_proxy_mode: nftables\nkube_version: 1.35.1"]).spec();
    let survey = world.survey();
    assert_eq!(survey.mismatches.iter().map(|each| each.setting).collect::<Vec<_>>(), [KUBE_VERSION]);
    assert_eq!((survey.spec.version.minor, survey.wanted.version.minor), (34, 35));
}
