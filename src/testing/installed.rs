//! What an install leaves on the hosts and in the cluster.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use time::OffsetDateTime;

use super::{CA, World, addon_objects};
use crate::addons::Key;
use crate::facts::{HostFacts, StaticPod, Survey};
use crate::kube::{self, etcd::Member};
use crate::phases::images::Images;
use crate::phases::snapshots;
use crate::pki::{self, Authority, Role};
use crate::render::kube_vip::{Credentials, Placement};
use crate::render::{
    self, File, api_server, balancer, containerd, kernel, kube_vip, kubeadm, kubelet, system,
};
use crate::spec::{EtcdMode, Host, Node};

pub fn install(world: &mut World, survey: &Survey) {
    let spec = &survey.spec;
    let config = kubeadm::cluster_file(spec, &survey.layout).content;
    world.live.config =
        Value::deserialize(serde_yaml::Deserializer::from_str(&config).next().unwrap()).unwrap();
    world.live.addons = addon_objects(spec);
    world.live.addons.retain(|object| Key::of(object).is_workload());
    world.live.shows_cluster_info = !spec.security.hides_cluster_info;
    world.live.cipher.clone_from(&spec.control_plane.encryption);
    for (id, (host, node)) in (1..).zip(spec.hosts.iter().zip(&survey.layout.nodes)) {
        if host.roles.etcd {
            write(world.host(&host.name), snapshots::files(spec));
            if spec.etcd.snapshots.is_some() {
                start(world.host(&host.name), snapshots::TIMER);
            }
            let state = &mut world.host(&host.name).kube;
            (state.etcd_data, state.etcd_held_a_cluster) = (Some(spec.etcd.data_dir.clone()), true);
            let peer_urls = vec![render::etcd::peer_url(node.ip)];
            world.members().push(Member {
                id,
                name: host.name.clone(),
                peer_urls,
                healthy: true,
                ..Member::default()
            });
        }
        if !host.is_node() {
            continue;
        }
        install_node(world.host(&host.name), survey, host, node);
        let mut labels = BTreeMap::new();
        let mut taints = Vec::new();
        if host.roles.control_plane {
            install_control_plane(world.host(&host.name), survey, node);
            world.live.healthy.push(host.name.clone());
            labels.insert(kube::CONTROL_PLANE, "");
            taints.extend(
                (!host.roles.worker).then(|| json!({"key": kube::CONTROL_PLANE, "effect": "NoSchedule"})),
            );
        }
        let object = json!({
            "metadata": {"name": node.name, "labels": labels, "annotations": {kube::VERIFIED: "once"}},
            "spec": {"taints": taints},
            "status": {"nodeInfo": {"kubeletVersion": format!("v{}", spec.version)}, "addresses": [{"type": "InternalIP", "address": node.ip}], "conditions": [{"type": "Ready", "status": "True"}]},
        });
        world.live.nodes.push(serde_json::from_value(object).unwrap());
    }
    if spec.etcd.mode == EtcdMode::Service {
        install_external_etcd(world, survey);
    }
}

fn write(facts: &mut HostFacts, files: impl IntoIterator<Item = File>) {
    for file in files {
        facts.owned.insert(file.path.clone());
        facts.digests.insert(file.path.clone(), file.sha256());
        if !file.is_private() {
            facts.texts.insert(file.path, file.content);
        }
    }
}

fn start(facts: &mut HostFacts, unit: &str) {
    facts.active.insert(unit.to_owned());
    facts.enabled.insert(unit.to_owned());
}

fn install_node(facts: &mut HostFacts, survey: &Survey, host: &Host, node: &Node) {
    let (spec, layout) = (&survey.spec, &survey.layout);
    write(facts, [system::modules(spec), system::sysctls(system::NETWORK_SYSCTLS, &kernel::NETWORK)]);
    facts.sysctls.extend(kernel::NETWORK.map(|(key, value)| (key.to_owned(), value)));
    write(facts, containerd::service_files(spec, host, node, &spec.runtime.containerd));
    write(facts, containerd::registry_files(spec));
    write(facts, kubelet::files(spec, host, node, facts.resolv_conf()));
    write(facts, kubeadm::patches(spec));
    if let Some(service) = &spec.time_service {
        facts.commands.insert("chronyd".to_owned());
        write(
            facts,
            (!service.servers.is_empty())
                .then(|| system::chrony("/etc/chrony/chrony.conf", &service.servers)),
        );
        start(facts, "chrony");
    }
    if let Some(allowed) = &host.kubelet_allowed {
        let nodes = layout.nodes.iter().map(|node| node.ip.into());
        write(facts, [kubelet::address_filter(allowed, &nodes.chain([spec.network.pods]).collect())]);
    }
    facts.versions.insert("containerd".to_owned(), spec.runtime.containerd.clone());
    facts.versions.insert("runc".to_owned(), spec.runtime.runc.clone());
    ["containerd", "kubelet"].into_iter().for_each(|unit| start(facts, unit));
    facts.kube.ca_pem.clone_from(&CA);
    facts.kube.files = ["kubelet.conf", "kubelet-client-current.pem", "ca.key"].map(String::from).into();
    facts.kube.built_by_us = true;
    for (unit, files) in balancer::services(spec, layout, node).into_iter().filter(|(_, it)| !it.is_empty()) {
        write(facts, files);
        start(facts, unit);
    }
}

fn install_control_plane(facts: &mut HostFacts, survey: &Survey, node: &Node) {
    let (spec, layout) = (&survey.spec, &survey.layout);
    write(facts, kubeadm::shared_files(spec, layout));
    write(facts, [kubeadm::node_file(spec, node)]);
    facts.kube.api_ready = true;
    let plane = &spec.control_plane;
    let pods = [
        ("kube-apiserver", api_server::arguments(spec)),
        ("kube-controller-manager", plane.controller_manager_args.clone()),
        ("kube-scheduler", plane.scheduler_args.clone()),
        ("etcd", spec.etcd.extra_args.clone()),
    ];
    for (name, flags) in
        pods.into_iter().filter(|(name, _)| *name != "etcd" || spec.etcd.mode == EtcdMode::Stacked)
    {
        let mut command = vec![name.to_owned(), "--kubeadms=own".to_owned()];
        command.extend(flags.iter().map(|(flag, value)| format!("--{flag}={value}")));
        let image = Images::of_component(spec, &crate::artifacts::known_tags(&spec.version).0, name);
        let manifest = json!({"kind": "Pod", "spec": {"containers": [{"command": command, "image": image}]}});
        let manifest = serde_yaml::to_string(&manifest).unwrap();
        facts.kube.manifests.insert(format!("{name}.yaml"));
        let pod = StaticPod { known: vec![manifest.clone()], manifest, command_lines: vec![command] };
        facts.static_pods.insert(name.to_owned(), pod);
    }
    if let Some(calendar) = &plane.renew_certificates {
        write(facts, api_server::renewal(calendar));
        start(facts, api_server::RENEWAL_TIMER);
    }
    if kube_vip::is_wanted(spec) {
        let placement = Placement { interface: node.vip_interface.clone().unwrap(), address: node.ip };
        let file =
            File::yaml(kube_vip::PATH, &[&kube_vip::pod(spec, &placement, Credentials::Admin)]).private();
        let pod = StaticPod {
            manifest: file.content.clone(),
            known: vec![file.content.clone()],
            ..StaticPod::default()
        };
        facts.static_pods.insert("kube-vip".to_owned(), pod);
        write(facts, [file]);
    }
}

fn install_external_etcd(world: &mut World, survey: &Survey) {
    let (spec, now) = (&survey.spec, OffsetDateTime::now_utc());
    let authority = Authority::create(now).unwrap();
    let ca = &authority.pair().cert;
    for wanted in pki::required(spec, |host| Vec::from_iter(host.ip)) {
        let cert = authority.issue(&wanted, now).unwrap().cert;
        let files = &mut world.host(&wanted.host).etcd_files;
        if wanted.role == Role::Node {
            files.extend([
                (pki::API_SERVER_CA.into(), ca.clone()),
                (pki::API_SERVER_CERT.into(), cert.clone()),
            ]);
        }
        files.insert(wanted.role.cert_path(&wanted.host), cert);
        files.insert(wanted.role.key_path(&wanted.host), "\n".to_owned());
        files.insert(pki::CA_CERT.to_owned(), ca.clone());
    }
    for node in survey.layout.etcd_members() {
        let (host, ip) = (node.host.clone(), node.ip);
        let seed =
            render::etcd::Seed { peers: vec![(host.clone(), render::etcd::peer_url(ip))], joins: false };
        let member = render::etcd::Member { name: host.clone(), host, listen: ip, advertise: ip };
        let files = [
            File::new(render::etcd::ENVIRONMENT_PATH, render::etcd::environment(spec, &member, &seed)),
            File::new(render::etcd::UNIT_PATH, render::etcd::UNIT),
        ];
        let facts = world.host(&node.host);
        facts.etcd_files.extend(files.clone().map(|file| (file.path, file.content)));
        facts.versions.insert("etcd".to_owned(), spec.etcd.version.clone());
        write(facts, files);
        start(facts, "etcd");
    }
}
