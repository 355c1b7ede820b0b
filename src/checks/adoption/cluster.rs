//! The settings that are fixed at install, the nodes' names and roles, and the layouts that we cannot keep.

use serde_json::{Value, json};

use super::{Comparison, Member, leaves};
use crate::edit::Edit;
use crate::kube::CONTROL_PLANE;
use crate::render::etcd;
use crate::spec::{Role, Setting, setting};

pub fn compare(c: &mut Comparison) {
    for (row, running) in running_values(c) {
        let wanted = row.fixed.and_then(|fixed| fixed.get(c.spec));
        // A later Keelwright has another default.
        let is_unpinned = row == setting::KUBE_VERSION && !c.spec.is_set(row);
        if wanted.is_some_and(|wanted| wanted != running) || is_unpinned {
            if running.is_null() { c.offer_to_unset(row) } else { c.offer(row, None, running) }
        }
    }
    pin_releases(c);
    for member in c.nodes() {
        layout(c, member);
        name_and_role(c, member);
    }
    if c.live.setting("/networking/podSubnet").is_none() && !c.spec.is_set(setting::KUBE_PODS_SUBNET) {
        let fix = format!("set {} to the CIDR that the pod network uses", setting::KUBE_PODS_SUBNET);
        c.refuse(None, "its kubeadm configuration has no pod CIDR", &fix);
    }
    let usual = [
        ("encryptionAlgorithm", "RSA-2048"),
        ("certificateValidityPeriod", "8760h0m0s"),
        ("featureGates", "{}"),
    ];
    for (field, default) in usual {
        if let Some(value) = c.live.config.get(field).map(leaves::text).filter(|value| value != default) {
            c.name_change(None, format!("kubeadm's {field}, now {value}, goes back to its default"));
        }
    }
    if c.members().any(|member| member.facts.enabled.contains("k8s-certs-renew.timer")) {
        c.name_change(None, "our timer renews the certificates, in place of k8s-certs-renew.timer");
        if c.spec.control_plane.renew_certificates.is_none() {
            c.offer(setting::AUTO_RENEW_CERTIFICATES, None, true);
        }
    }
}

fn running_values(c: &mut Comparison) -> Vec<(&'static Setting, Value)> {
    let (live, planes) = (c.live, c.control_planes());
    let flag = |pod: &str, name: &str| planes.first()?.setup.pod(pod)?.flags().swap_remove(name);
    let number = |text: Option<String>| text?.parse::<u64>().ok().map(Value::from);
    let stored = |pointer: &str| live.setting(pointer).map(Value::from);
    let is_stacked = live.config.pointer("/etcd/external").is_none();
    let mask = |name: &str| flag("kube-controller-manager", name);
    let cipher = planes.first().and_then(|plane| plane.setup.cipher.clone());
    let cipher = cipher.filter(|it| setting::KUBE_ENCRYPTION_ALGORITHM.kind.choices().contains(&it.as_str()));
    let data_dir = |member: Member| match is_stacked {
        true => member.setup.pod("etcd")?.flags().swap_remove("data-dir"),
        false => {
            etcd::variables(member.facts.etcd_files.get(etcd::ENVIRONMENT_PATH)?).swap_remove("ETCD_DATA_DIR")
        }
    };
    let if_set =
        |row: &Setting, pointer: &str| c.spec.is_set(row).then(|| stored(pointer).unwrap_or_default());
    let values = [
        (setting::KUBE_VERSION, live.version().map(|version| json!(version))),
        (setting::CLUSTER_NAME, stored("/clusterName")),
        (setting::DNS_DOMAIN, stored("/networking/dnsDomain")),
        (setting::KUBE_PODS_SUBNET, stored("/networking/podSubnet")),
        (setting::KUBE_SERVICE_ADDRESSES, stored("/networking/serviceSubnet")),
        (setting::KUBE_IMAGE_REPO, stored("/imageRepository")),
        (setting::ETCD_IMAGE_TAG, if_set(setting::ETCD_IMAGE_TAG, "/etcd/local/imageTag")),
        (setting::COREDNS_IMAGE_TAG, if_set(setting::COREDNS_IMAGE_TAG, "/dns/imageTag")),
        (setting::KUBE_APISERVER_PORT, number(flag("kube-apiserver", "secure-port"))),
        (
            setting::KUBE_NETWORK_NODE_PREFIX,
            number(mask("node-cidr-mask-size").or(mask("node-cidr-mask-size-ipv4"))).or(mask(
                "allocate-node-cidrs",
            )
            .filter(|on| on == "true")
            .map(|_| 24.into())),
        ),
        (setting::ETCD_DEPLOYMENT_TYPE, Some(if is_stacked { "kubeadm" } else { "host" }.into())),
        (setting::ETCD_DATA_DIR, c.members().find_map(data_dir).map(Value::from)),
        (setting::KUBE_PROXY_REMOVE, Some(live.kube_proxy_mode().is_none().into())),
        (setting::KUBE_PROXY_MODE, live.kube_proxy_mode().map(Value::from)),
        (setting::KUBE_ENCRYPT_SECRET_DATA, Some(cipher.is_some().into())),
        (setting::KUBE_ENCRYPTION_ALGORITHM, cipher.map(Value::from)),
        (
            setting::CONTAINERD_STORAGE_DIR,
            planes.first().and_then(|it| it.setup.effective.containerd.get("root").cloned()),
        ),
    ];
    values.into_iter().filter_map(|(row, value)| Some((row, value?))).collect()
}

/// Or new hosts, and the next upgrade, would get our own choice.
fn pin_releases(c: &mut Comparison) {
    let rows = [
        (setting::CONTAINERD_VERSION, "containerd"),
        (setting::RUNC_VERSION, "runc"),
        (setting::ETCD_VERSION, "etcd"),
    ];
    for (row, binary) in rows.into_iter().filter(|(row, _)| !c.spec.is_set(row)).collect::<Vec<_>>() {
        let users = c.members().filter(|it| binary != "etcd" || it.setup.units.contains_key("etcd"));
        if let Some(newest) = users.filter_map(|member| member.facts.versions.get(binary)).max() {
            c.offer(row, None, newest.to_string());
        }
    }
}

fn layout(c: &mut Comparison, Member { name, host, facts, setup, .. }: Member) {
    let aliases = &setup.certificate_aliases;
    let is_usual = |path: &String| path.strip_prefix("/etc/kubernetes/").is_some_and(|it| !it.contains('/'));
    let unlinked = c
        .live
        .certificate_folder()
        .filter(|it| aliases.iter().all(|alias| alias != it.trim_end_matches('/')));
    let elsewhere = aliases.iter().find(|alias| !is_usual(alias)).map(String::as_str);
    if let Some(directory) = elsewhere.or(unlinked.filter(|_| host.roles.control_plane)) {
        let fix = "move them to /etc/kubernetes/pki with the tool that built the cluster";
        c.refuse([name], format!("its certificates are in {directory}"), fix);
    }
    if host.roles.control_plane && !facts.kube.files.contains("ca.key") {
        let fix = "put ca.key beside ca.crt: Keelwright issues certificates itself";
        c.refuse([name], "the CA's key is kept elsewhere", fix);
    }
    if let Some(version) =
        c.live.version().filter(|it| setup.kubeadm.as_ref().map(|own| own.minor) != Some(it.minor))
    {
        c.refuse(
            [name],
            format!("the host has no kubeadm 1.{}", version.minor),
            &format!("install kubeadm {version}"),
        );
    }
    if let Some(path) = setup.binaries.get("kubelet").filter(|path| !path.starts_with("/usr/local/bin/")) {
        let what = format!(
            "kubelet runs from a copy of {path} in /usr/local/bin; the packages stay installed, and unused"
        );
        c.name_change([name], what);
    }
    if setup.node.system.iter().any(|line| line.starts_with("sysctl net.ipv4.ip_local_reserved_ports=")) {
        c.not_inherited(name, "the sysctl that reserves the NodePort range");
    }
    for file in &setup.node.resolver_files {
        c.not_inherited(name, format!("the cluster's DNS in {}", file.path));
    }
}

fn name_and_role(c: &mut Comparison, Member { name, host, node, facts, .. }: Member) {
    if node.name != host.node_name.clone().unwrap_or_else(|| facts.hostname.to_lowercase()) {
        c.offer(setting::KUBE_OVERRIDE_HOSTNAME, Some(name), node.name.as_str());
    }
    let takes_pods = c.live.node(&node.name).is_some_and(|node| !node.has_taint(CONTROL_PLANE));
    if takes_pods && !host.roles.worker {
        let group = Role::Worker.group(c.inventory);
        let edit = Edit::AddToGroup { host: name.to_owned(), group: group.to_owned() };
        c.offer_edit(
            Some(name),
            format!("the host joins the group {group}, as it takes ordinary pods"),
            edit,
        );
    }
}
