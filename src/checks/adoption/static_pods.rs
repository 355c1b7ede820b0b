//! kubeadm's static pods: their flags, their mounts, and whatever else a patch can carry.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::flags::{self, Component, Sides};
use super::{Comparison, Member};
use crate::facts::Effective;
use crate::facts::health::Manifest;
use crate::kube::items;
use crate::spec::{EtcdMode, Feed, Setting, setting};

/// Each with the setting for its volumes.
const PODS: [(Component, Option<&Setting>); 4] = [
    (
        Component {
            name: "kube-apiserver",
            extra_flags: setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS,
            feed: Some(Feed::ApiServer),
            fixed: &[
                "advertise-address",
                "secure-port",
                "client-ca-file",
                "tls-cert-file",
                "etcd-servers-overrides",
            ],
        },
        Some(setting::APISERVER_EXTRA_VOLUMES),
    ),
    (
        Component {
            name: "kube-controller-manager",
            extra_flags: setting::KUBE_KUBEADM_CONTROLLER_EXTRA_ARGS,
            feed: Some(Feed::ControllerManager),
            fixed: &["kubeconfig"],
        },
        Some(setting::CONTROLLER_MANAGER_EXTRA_VOLUMES),
    ),
    (
        Component {
            name: "kube-scheduler",
            extra_flags: setting::KUBE_KUBEADM_SCHEDULER_EXTRA_ARGS,
            feed: None,
            fixed: &["kubeconfig"],
        },
        Some(setting::SCHEDULER_EXTRA_VOLUMES),
    ),
    (super::etcd::COMPONENT, None),
];

/// kubeadm mounts those that a host has, and etcd's client files get its own paths.
const NOT_MOUNTED: [&str; 6] = [
    "/etc/ssl/certs",
    "/etc/pki",
    "/etc/pki/tls",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
    crate::pki::FOLDER,
];

struct Pods<'a> {
    member: Member<'a>,
    running: Value,
    ours: Value,
}

pub fn compare(c: &mut Comparison, would_run: &BTreeMap<String, Effective>) {
    let mut patches = Vec::new();
    for (component, volumes) in &PODS {
        let name = component.name;
        if name == "etcd" && c.spec.etcd.mode != EtcdMode::Stacked {
            continue;
        }
        let (before, mut all, mut sides) = (c.findings.len(), Vec::new(), Vec::new());
        for member in c.control_planes() {
            let ours = would_run.get(member.name).and_then(|it| it.manifests.get(&format!("{name}.yaml")));
            let (running, ours) = (member.setup.pod(name), ours.map(|text| Manifest::parse(name, text)));
            let Some((running, ours)) = running.zip(ours).filter(|(running, _)| running.pod.is_ok()) else {
                let why = format!("/etc/kubernetes/manifests/{name}.yaml is missing, or defines no pod");
                c.refuse([member.name], why, "only control planes that kubeadm has set up can be adopted");
                continue;
            };
            let mut flags = Sides {
                member,
                running: running.flags().into_iter().collect(),
                ours: ours.flags().into_iter().collect(),
            };
            set_aside_ours(c, name, &mut flags);
            sides.push(flags);
            all.push(Pods {
                member,
                running: running.pod.unwrap_or_default(),
                ours: ours.pod.unwrap_or_default(),
            });
        }
        all.iter().for_each(|pods| refuse_shape(c, name, pods));
        flags::compare(c, component, &sides);
        if let Some(mounts) = same_on_all(c, &format!("{name}'s mounts"), &all, lost_mounts) {
            match volumes {
                Some(row) => c.offer_items(row, None, items(&mounts).cloned().collect()),
                None => c.refuse(None, "etcd has a mount of its own", "take it out of etcd's manifests"),
            }
        }
        // kubeadm derives the probes from the flags.
        if c.findings[before..].iter().all(|finding| finding.edits.is_empty() && !finding.is_error()) {
            let rest = same_on_all(c, &format!("{name}'s other fields"), &all, lost_fields);
            patches.extend(rest.map(|patch| json!({ "target": name, "type": "strategic", "patch": patch })));
        }
    }
    c.offer_items(setting::KUBEADM_PATCHES, None, patches);
    let plane = &c.spec.control_plane;
    if plane.audit.is_some() && plane.apiserver_args.contains_key("audit-policy-file") {
        let (flags, switch) = (setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS, setting::KUBERNETES_AUDIT);
        c.name_change(
            None,
            format!(
                "the audit policy stays the file that {flags} names, and outranks {switch} and its rules"
            ),
        );
    }
}

/// The flags that Keelwright gives its own values.
fn set_aside_ours(c: &mut Comparison, name: &str, flags: &mut Sides) {
    let (host, is_api) = (flags.member.name, name == "kube-apiserver");
    let is_external = is_api && c.spec.etcd.mode == EtcdMode::Service;
    let groups: [(bool, &[&str], Option<&str>); 7] = [
        (
            is_api && c.spec.security.restricts_anonymous,
            &["anonymous-auth"],
            Some(
                "an authentication file takes the place of --anonymous-auth, and leaves the health endpoints open",
            ),
        ),
        (is_external, &["etcd-servers"], Some("the API server uses every member of the group etcd")),
        (
            is_external,
            &["etcd-cafile", "etcd-certfile", "etcd-keyfile"],
            Some(
                "the API server logs in to etcd with its own host's certificate, copied to /etc/kubernetes/pki",
            ),
        ),
        (
            is_api && c.spec.control_plane.encryption.is_some(),
            &["encryption-provider-config"],
            Some(
                "the encryption configuration, with its keys, moves to /etc/kubernetes/encryption/config.yaml",
            ),
        ),
        (
            is_api,
            &["apiserver-count"],
            Some("kube-apiserver loses --apiserver-count, which its lease reconciler ignores"),
        ),
        (
            flags.running.contains_key("node-cidr-mask-size-ipv4"),
            &["node-cidr-mask-size-ipv4", "node-cidr-mask-size"],
            Some("--node-cidr-mask-size takes the place of --node-cidr-mask-size-ipv4"),
        ),
        // Only a member without data reads them.
        (name == "etcd", &["initial-cluster", "initial-cluster-state"], None),
    ];
    for (_, names, change) in groups.into_iter().filter(|(applies, ..)| *applies) {
        let changed = names.iter().filter(|flag| flags.set_aside(flag)).count();
        if let Some(change) = change.filter(|_| changed > 0) {
            c.name_change([host], change);
        }
    }
}

fn container(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]
}

fn refuse_shape(c: &mut Comparison, name: &str, Pods { member, running, ours }: &Pods) {
    let flags = |pod: &Value| -> Vec<String> {
        let words = ["command", "args"].into_iter().flat_map(|key| items(&container(pod)[key]));
        words.filter_map(Value::as_str).filter(|word| word.starts_with("--")).map(str::to_owned).collect()
    };
    let (all, mut seen) = (BTreeSet::from_iter(flags(running)), BTreeSet::new());
    let repeated = all.iter().filter_map(|word| word.split('=').next()).find(|flag| !seen.insert(*flag));
    let [image, our_image] = [running, ours].map(|pod| container(pod)["image"].as_str().unwrap_or_default());
    let (why, fix) = if let Some(flag) = repeated {
        (
            format!("{name} has {flag} twice, and the inventory holds one value for a flag"),
            "leave one of them",
        )
    } else if image != our_image {
        let why = format!("{name} runs {image}, where the cluster's configuration gives {our_image}");
        (why, "finish the upgrade, or correct the ConfigMap kube-system/kubeadm-config")
    } else if items(&running["spec"]["containers"]).count() != items(&ours["spec"]["containers"]).count() {
        (format!("{name}'s pod has a further container"), "add it through kubeadm_patches, or take it out")
    } else {
        return;
    };
    c.refuse([member.name], why, fix);
}

/// What `lost` gives, if it is anything, and the same for every control plane.
fn same_on_all(
    c: &mut Comparison,
    what: &str,
    all: &[Pods],
    lost: fn(&Pods) -> Option<Value>,
) -> Option<Value> {
    let values: Vec<Option<Value>> = all.iter().map(lost).collect();
    let (holder, value) =
        all.iter().zip(&values).find_map(|(pods, value)| Some((pods.member, value.as_ref()?)))?;
    if values.iter().all(|other| other.as_ref() == Some(value)) && !holder.is_named_in(&value.to_string()) {
        return Some(value.clone());
    }
    let holders =
        all.iter().zip(&values).filter(|(_, value)| value.is_some()).map(|(pods, _)| pods.member.name);
    let why =
        format!("{what} are particular to this host, and one manifest has to serve every control plane");
    c.refuse(holders, why, "make the manifests in /etc/kubernetes/manifests alike");
    None
}

/// As the inventory lists them.
fn mounts(pod: &Value) -> Vec<Value> {
    let mount = |mount: &Value| {
        let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"])?;
        Some(json!({
            "name": mount["name"],
            "hostPath": volume["hostPath"]["path"].as_str()?,
            "mountPath": mount["mountPath"],
            "readOnly": mount["readOnly"] == true,
        }))
    };
    items(&container(pod)["volumeMounts"]).filter_map(mount).collect()
}

fn lost_mounts(Pods { running, ours, .. }: &Pods) -> Option<Value> {
    let (ours, mut lost) = (mounts(ours), mounts(running));
    let command = container(running)["command"].to_string();
    lost.retain(|mount| {
        let path = mount["hostPath"].as_str().unwrap_or_default();
        let is_named = path != crate::pki::FOLDER && command.contains(&format!("={path}/"));
        let is_kept = ours.iter().any(|it| it["hostPath"] == path && it["mountPath"] == mount["mountPath"]);
        !is_kept && (is_named || !(NOT_MOUNTED.contains(&path) || path.ends_with("/ca-certificates")))
    });
    // Of two volumes with one name, kubeadm keeps the later.
    for mount in &mut lost {
        if let Some(replaced) = ours.iter().find(|it| it["mountPath"] == mount["mountPath"]) {
            mount["name"] = replaced["name"].clone();
        } else if ours.iter().any(|it| it["name"] == mount["name"]) {
            mount["name"] = format!("{}-kept", mount["name"].as_str().unwrap_or_default()).into();
        }
    }
    (!lost.is_empty()).then(|| lost.into())
}

/// A strategic patch with what the flags and the mounts of host paths do not cover.
fn lost_fields(Pods { running, ours, .. }: &Pods) -> Option<Value> {
    let of_host: Vec<Value> = mounts(running).into_iter().map(|mount| mount["name"].clone()).collect();
    let others = |list: &Value| -> Value {
        items(list).filter(|it| !of_host.contains(&it["name"])).cloned().collect()
    };
    let (mut pod, mut main) = (running.clone(), container(running).clone());
    main["volumeMounts"] = others(&main["volumeMounts"]);
    pod["spec"]["volumes"] = others(&pod["spec"]["volumes"]);
    for key in ["command", "args", "image"] {
        main[key] = Value::Null;
    }
    if let Some(threshold) = main.pointer_mut("/startupProbe/failureThreshold") {
        // It follows kubeadm's time-outs.
        *threshold = Value::Null;
    }
    pod["spec"]["containers"] = Value::Null;
    let mut patch = lacking(&pod, ours);
    if let Some(mut fields) = lacking(&main, container(ours)) {
        fields["name"] = main["name"].clone();
        patch.get_or_insert_default()["spec"]["containers"] = json!([fields]);
    }
    patch
}

/// The part of `running` that `ours` does not have. A list comes whole.
fn lacking(running: &Value, ours: &Value) -> Option<Value> {
    match running {
        Value::Null => None,
        Value::Object(fields) => {
            let lacked =
                fields.iter().filter_map(|(key, value)| Some((key.clone(), lacking(value, &ours[key])?)));
            Some(lacked.collect::<serde_json::Map<_, _>>()).filter(|map| !map.is_empty()).map(Value::Object)
        }
        Value::Array(all) => {
            let is_kept = |item: &Value| items(ours).any(|other| lacking(item, other).is_none());
            (!all.iter().all(is_kept)).then(|| running.clone())
        }
        _ => (running != ours).then(|| running.clone()),
    }
}
