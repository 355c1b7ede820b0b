//! A peer's files, with what belongs to that one host changed to fit the new one.

use serde_json::Value;

use crate::facts::{Peer, Survey};
use crate::render::File;
use crate::spec::{Host, Node};

const CONFIG: &str = "/etc/containerd/config.toml";

/// `ours` are the runtime's files as the inventory has them. A peer's take their place.
pub fn runtime_files(survey: &Survey, host: &Host, mut ours: Vec<File>) -> Vec<File> {
    let peer = survey.live().and_then(|live| live.peers.of(host));
    let Some(peer) = peer.filter(|peer| peer.runtime_fits(&survey.spec.runtime.containerd)) else {
        return ours;
    };
    let mut copies: Vec<File> = peer.runtime_files.iter().map(with_our_runc).collect();
    if copies.iter().all(|file| file.path != CONFIG) {
        copies.push(File::config(CONFIG, "version = 2\n"));
    }
    ours.retain(|file| copies.iter().all(|copy| copy.path != file.path));
    [ours, copies].concat()
}

/// The new host has runc on its path, and no other runtime.
fn with_our_runc(file: &File) -> File {
    if !file.path.ends_with(".toml") {
        return file.clone();
    }
    let fitted = |line: &str| match line.split_once('=').map(|(key, value)| (key, key.trim(), value.trim())) {
        Some((key, "BinaryName", value)) if value.trim_end_matches(['"', '\'']).ends_with("/runc") => {
            format!("{key}= \"runc\"\n")
        }
        Some((key, "default_runtime_name", _)) => format!("{key}= \"runc\"\n"),
        _ => format!("{line}\n"),
    };
    File { content: file.content.lines().map(fitted).collect(), ..file.clone() }
}

/// Another version or lease name would make a second holder of the VIP, so nothing is rendered afresh.
pub fn kube_vip(survey: &Survey, node: &Node) -> Option<File> {
    let peer = survey.live()?.peers.control_plane.as_ref()?;
    fitted_kube_vip(peer, survey.layout.node(&peer.host)?, node)
}

fn fitted_kube_vip(peer: &Peer, from: &Node, to: &Node) -> Option<File> {
    let mut pod = peer.kube_vip_pod()?;
    let own = [
        (from.ip.to_string(), to.ip.to_string()),
        (from.name.clone(), to.name.clone()),
        (from.vip_interface.clone().unwrap_or_default(), to.vip_interface.clone().unwrap_or_default()),
    ];
    for variable in pod.pointer_mut("/spec/containers/0/env")?.as_array_mut()? {
        if let Some((_, value)) =
            own.iter().find(|(theirs, _)| !theirs.is_empty() && variable["value"] == **theirs)
        {
            variable["value"] = value.as_str().into();
        }
    }
    // Only the host that ran `kubeadm init` has super-admin.conf.
    let volumes = pod.pointer_mut("/spec/volumes").and_then(Value::as_array_mut).into_iter().flatten();
    for path in volumes.filter_map(|volume| volume.pointer_mut("/hostPath/path")) {
        *path = path.as_str()?.replace("/super-admin.conf", "/admin.conf").into();
    }
    Some(File::yaml(&peer.kube_vip.as_ref()?.path, &[pod]).private())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_path_to_runc_and_its_gpu_default_are_not_inherited() {
        let theirs = "  BinaryName = \"/usr/local/bin/runc\"\n  BinaryName = '/usr/bin/nvidia'\n default_runtime_name = 'nvidia'\n";
        let ours =
            "  BinaryName = \"runc\"\n  BinaryName = '/usr/bin/nvidia'\n default_runtime_name = \"runc\"\n";
        assert_eq!(with_our_runc(&File::new(CONFIG, theirs)).content, ours);
    }

    #[test]
    fn kube_vip_keeps_the_peers_image_and_lease_and_gets_the_new_hosts_own_values() {
        let node = |name: &str, last: u8, interface: &str| Node {
            host: name.to_owned(),
            name: name.to_owned(),
            roles: Default::default(),
            ip: [192, 0, 2, last].into(),
            access_ip: [192, 0, 2, last].into(),
            interface: None,
            subnet: None,
            vip_interface: Some(interface.to_owned()),
            arch: Default::default(),
        };
        let manifest = |interface: &str, address: &str, kubeconfig: &str| {
            format!(
                "spec: {{containers: [{{image: 'kube-vip:v0.7.1', env: [{{name: vip_interface, value: {interface}}}, \
                 {{name: bgp_routerid, value: {address}}}, {{name: vip_leasename, value: theirs}}]}}], \
                 volumes: [{{hostPath: {{path: /etc/kubernetes/{kubeconfig}}}}}]}}"
            )
        };
        let file = File::new("/m/kube-vip.yml", manifest("eth0", "192.0.2.11", "super-admin.conf"));
        let peer = Peer { kube_vip: Some(file), ..Peer::default() };
        let copy = fitted_kube_vip(&peer, &node("cp1", 11, "eth0"), &node("cp2", 12, "ens3")).unwrap();
        let parsed = |text: &str| serde_yaml::from_str::<Value>(text).unwrap();
        assert_eq!(parsed(&copy.content), parsed(&manifest("ens3", "192.0.2.12", "admin.conf")));
        assert_eq!(copy.path, "/m/kube-vip.yml");
    }
}
