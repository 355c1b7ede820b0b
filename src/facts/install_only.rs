//! Holds the spec to what a running cluster has fixed, and remembers where the inventory differed.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};

use super::{HostFacts, Live, Record, Standing, Survey, image_version};
use crate::artifacts;
use crate::hash::HashMap;
use crate::render::etcd;
use crate::spec::{Fixed, Host, Setting, Spec, setting, settings};

/// An install-only setting on which the inventory and the cluster disagree.
#[derive(Clone, Debug, PartialEq)]
pub struct Mismatch {
    pub setting: &'static Setting,
    /// For a setting that each host has for itself.
    pub host: Option<String>,
    pub inventory: Value,
    pub cluster: Value,
}

type Values = HashMap<&'static Setting, Value>;

/// The spec with the cluster's own values. Only a setting that the inventory really sets can disagree;
/// a default simply gives way.
pub(super) fn running_spec(
    wanted: &Spec,
    live: &Live,
    facts: &BTreeMap<String, HostFacts>,
) -> (Spec, Vec<Mismatch>) {
    let running = running_values(wanted, live);
    let mut spec = wanted.clone();
    for row in settings() {
        if let (Some(Fixed::Stored(_, set)), Some(value)) = (row.fixed, running.get(row)) {
            set(&mut spec, value);
        }
    }
    let is_known =
        |row: &&Setting| !matches!(row.fixed, Some(Fixed::Stored(..))) || running.contains_key(row);
    let mut mismatches: Vec<Mismatch> =
        settings().filter(is_known).filter_map(|row| mismatch(row, wanted, &spec)).collect();
    if let Some([old, new]) = live.endpoint_move() {
        (spec.endpoint.router_id, spec.endpoint.second) = (old.router_id, Some(new.clone()));
    }
    if live.ours {
        spec.etcd.image_repo = live.setting("/etcd/local/imageRepository").map(str::to_owned);
        for host in spec.hosts.iter_mut().filter(|host| host.roles.etcd) {
            if let Some(facts) = facts.get(&host.name) {
                mismatches.extend(hold_etcd_member(host, facts));
            }
        }
    } else {
        super::inherit::inherit(&mut spec, live);
    }
    (spec, mismatches)
}

fn mismatch(row: &'static Setting, wanted: &Spec, running: &Spec) -> Option<Mismatch> {
    let (fixed, given) = (row.fixed?, wanted.set.get(row)?);
    let (inventory, mut cluster) = (fixed.get(wanted)?, fixed.get(running)?);
    // To write down the tag that kubeadm chose is to change nothing.
    if cluster.is_null()
        && let (tags, true) = artifacts::known_tags(&running.version)
    {
        if row == setting::ETCD_IMAGE_TAG {
            cluster = tags.etcd.into();
        } else if row == setting::COREDNS_IMAGE_TAG {
            cluster = tags.coredns.into();
        }
    }
    // Where it says what runs, the difference comes from another setting, or from one that was deleted.
    let differs = inventory != cluster && given.fixed_value.as_ref() != Some(&cluster);
    differs.then_some(Mismatch { setting: row, host: None, inventory, cluster })
}

/// What runs outranks the record, which an earlier release wrote with fewer settings.
fn running_values(wanted: &Spec, live: &Live) -> Values {
    let mut values = Values::default();
    let record: Option<&Record> = live.record.as_ref().and_then(|record| record.as_ref().ok());
    values.extend(settings().filter_map(|row| Some((row, record?.get(row)?.clone()))));
    let mut take = |row: &'static Setting, pointer: &str| {
        // The first range of a dual-stack cluster.
        let text = live.setting(pointer).and_then(|text| text.split(',').next());
        values.extend(text.map(|text| (row, text.into())));
    };
    take(setting::KUBE_PODS_SUBNET, "/networking/podSubnet");
    take(setting::KUBE_SERVICE_ADDRESSES, "/networking/serviceSubnet");
    take(setting::DNS_DOMAIN, "/networking/dnsDomain");
    if live.ours {
        take(setting::CLUSTER_NAME, "/clusterName");
        take(setting::KUBE_IMAGE_REPO, "/imageRepository");
        take(setting::ETCD_DATA_DIR, "/etcd/local/dataDir");
        values.insert(setting::ETCD_IMAGE_TAG, live.setting("/etcd/local/imageTag").into());
        values.insert(setting::COREDNS_IMAGE_TAG, live.setting("/dns/imageTag").into());
        values.extend(live.kube_proxy_mode().map(|mode| (setting::KUBE_PROXY_MODE, mode.into())));
        values.extend(live.cipher.clone().map(|cipher| (setting::KUBE_ENCRYPTION_ALGORITHM, cipher.into())));
        take_pod_network(&mut values, live);
    }
    values.extend(live.version().map(|version| (setting::KUBE_VERSION, json!(version))));
    let stacked = live.config.pointer("/etcd/external").is_none();
    values.insert(setting::ETCD_DEPLOYMENT_TYPE, if stacked { "kubeadm" } else { "host" }.into());
    if let Some((host, port)) = live.endpoint() {
        values.insert(setting::LOADBALANCER_PORT, port.into());
        if live.ours {
            values.insert(setting::LOADBALANCER_APISERVER_PORT, port.into());
        }
        let is_address = host.parse::<IpAddr>().is_ok();
        values.insert(setting::APISERVER_LOADBALANCER_DOMAIN_NAME, (!is_address).then_some(&*host).into());
        // Only the record can tell a load balancer's address from that of a control plane.
        if is_address && wanted.endpoint.address.is_some() {
            values.entry(setting::LOADBALANCER_ADDRESS).or_insert(host.into());
        }
    }
    values
}

fn take_pod_network(values: &mut Values, live: &Live) {
    // Until the add-on is installed, these can still be corrected.
    for row in [
        setting::CALICO_VERSION,
        setting::CALICO_VXLAN_MODE,
        setting::CALICO_IPIP_MODE,
        setting::CALICO_DATASTORE,
        setting::FLANNEL_VERSION,
    ] {
        values.remove(row);
    }
    let pods = live
        .workloads_of(crate::spec::Part::PodNetwork)
        .filter_map(|daemon_set| daemon_set.pointer("/spec/template/spec"));
    for container in pods.filter_map(|pod| pod["containers"].as_array()).flatten() {
        let version_row = match container["name"].as_str() {
            Some("calico-node") => setting::CALICO_VERSION,
            Some("kube-flannel") => setting::FLANNEL_VERSION,
            _ => continue,
        };
        let version = container["image"].as_str().and_then(image_version);
        values.extend(version.map(|version| (version_row, json!(version))));
        for variable in container["env"].as_array().into_iter().flatten() {
            match (variable["name"].as_str(), variable["value"].as_str()) {
                (Some("CALICO_IPV4POOL_VXLAN"), Some(mode)) => {
                    values.insert(setting::CALICO_VXLAN_MODE, mode.into())
                }
                (Some("CALICO_IPV4POOL_IPIP"), Some(mode)) => {
                    values.insert(setting::CALICO_IPIP_MODE, mode.into())
                }
                _ => None,
            };
        }
        if version_row == setting::CALICO_VERSION {
            // We install it on no other.
            values.insert(setting::CALICO_DATASTORE, "kdd".into());
        }
    }
}

fn on_host(host: &Host, row: &'static Setting, inventory: Value, cluster: Value) -> Option<Mismatch> {
    (!inventory.is_null() && inventory != cluster).then(|| Mismatch {
        setting: row,
        host: Some(host.name.clone()),
        inventory,
        cluster,
    })
}

/// The other members of external etcd know this one by its name and its addresses.
fn hold_etcd_member(host: &mut Host, facts: &HostFacts) -> Vec<Mismatch> {
    // A machine that was set up as another host says nothing about this one.
    if facts.etcd_set_up_as().as_ref() != Some(&host.name) {
        return Vec::new();
    }
    let variables = etcd::variables(&facts.etcd_files[etcd::ENVIRONMENT_PATH]);
    let address = |name: &str| {
        let url = variables.get(name)?.strip_prefix("https://")?;
        url.parse::<SocketAddr>().ok().map(|socket| socket.ip())
    };
    let (Some(listens), Some(advertises)) =
        (address("ETCD_LISTEN_PEER_URLS"), address("ETCD_INITIAL_ADVERTISE_PEER_URLS"))
    else {
        return Vec::new();
    };
    let name = host.etcd_member_name.as_deref().map(etcd::member_name);
    let mut mismatches = Vec::new();
    mismatches.extend(on_host(
        host,
        setting::ETCD_MEMBER_NAME,
        name.into(),
        json!(variables.get("ETCD_NAME")),
    ));
    mismatches.extend(on_host(host, setting::ACCESS_IP, json!(host.access_ip), json!(advertises)));
    host.access_ip = (advertises != listens).then_some(advertises);
    // A node's address is that of its Node.
    if !host.is_node() {
        mismatches.extend(on_host(host, setting::IP, json!(host.ip), json!(listens)));
        host.ip = Some(listens);
    }
    mismatches
}

/// A member keeps the name with which it joined.
pub(super) fn renamed_nodes(survey: &Survey) -> Vec<Mismatch> {
    let renamed = |host: &Host| {
        let is_set = |row: &Setting| host.places.contains_key(row);
        let joined_as = survey.node_of(&host.name)?.name();
        let own_name = survey.facts.get(&host.name)?.hostname.to_lowercase();
        if joined_as == host.node_name.as_ref().unwrap_or(&own_name)
            || survey.standing(&host.name) != Standing::Member
        {
            None
        } else if is_set(setting::KUBE_OVERRIDE_HOSTNAME) {
            on_host(host, setting::KUBE_OVERRIDE_HOSTNAME, json!(host.node_name), joined_as.into())
        } else if is_set(setting::OVERRIDE_SYSTEM_HOSTNAME)
            && (joined_as == own_name || joined_as == host.name)
        {
            let (wanted, running) = (host.node_name.is_some(), joined_as == host.name);
            on_host(host, setting::OVERRIDE_SYSTEM_HOSTNAME, wanted.into(), running.into())
        } else {
            None
        }
    };
    let ours = survey.live().is_some_and(|live| live.ours);
    survey.spec.nodes().filter(|_| ours).filter_map(renamed).collect()
}
