//! Upgrading, renewing and rebooting. What must cause no outage runs among the `timed` scenario's stages.

mod checks;
pub mod clients;
mod long_way;
mod small_cluster;

use serde_json::{Value, json};

use crate::support::{Lab, Outcome};

pub const UPGRADABLE: &str = "--kube-version 1.33.4 --upgrade-to 1.34.3";
pub const NEW: &str = "v1.34.3";

/// Every kubelet, API server and kube-proxy has that release, and no node is cordoned but those named.
#[track_caller]
pub fn assert_runs(lab: &Lab, release: &str, cordoned: &[&str]) {
    for node in lab.get(&["nodes"])["items"].as_array().unwrap() {
        let name = node["metadata"]["name"].as_str().unwrap();
        assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], release, "{name}");
        assert_eq!(node["spec"]["unschedulable"] == true, cordoned.contains(&name), "{name}");
        let running = "for it in $(pgrep -f '^[a-z/]*kube-(apiserver|controller-manager|scheduler|proxy) '); do /proc/$it/exe --version; done | sort -u";
        assert_eq!(
            lab.on(name.trim_end_matches(".lab.test"), running),
            format!("Kubernetes {release}"),
            "{name}"
        );
    }
    let stored = lab.get(&["-n", "kube-system", "configmap/kubeadm-config"])["data"].to_string();
    assert!(stored.contains(&format!("kubernetesVersion: {release}")), "{stored}");
}

/// The hosts on which a step of that name, or with that beginning, made its change, in that order.
pub fn order_of(run: &Outcome, step: &str) -> Vec<String> {
    let is_it = |event: &&Value| {
        event["status"] == "changed" && event["step"].as_str().is_some_and(|it| it.starts_with(step))
    };
    run.events().iter().filter(is_it).map(|event| event["host"].as_str().unwrap().to_owned()).collect()
}

/// The leaves that `certs` lists, as "HOST PATH", each with its date.
pub fn leaves(lab: &Lab) -> Vec<(String, jiff::Timestamp)> {
    let listed = lab.keelwright(&["certs", "--json"]).json();
    let leaves = listed["certificates"].as_array().unwrap().iter().filter(|it| it["is_ca"] == json!(false));
    let name = |it: &Value| format!("{} {}", it["host"], it["path"]).replace('"', "");
    leaves.map(|it| (name(it), it["expires"].as_str().unwrap().parse().unwrap())).collect()
}

/// The cluster is left as after a long power cut: nothing runs that had a valid certificate.
pub fn an_expired_cluster_works_again_after_one_command(lab: &Lab, hosts: &[&str]) {
    let pack = "mkdir -p /run/cas; cd /etc/kubernetes/pki
        for ca in ca front-proxy-ca etcd/ca; do [[ ! -e $ca.key ]] || cat $ca.{crt,key} >/run/cas/${ca/\\//-}.pem; done
        [[ ! -e /etc/ssl/etcd/ssl/ca-key.pem ]] || cat /etc/ssl/etcd/ssl/ca{,-key}.pem >/run/cas/external.pem
        tar -c -C /run cas | base64 -w 0";
    let authorities = lab.on("cp1", pack);
    for host in hosts {
        lab.on(host, &format!("base64 -d <<<{authorities} | tar -x -C /run\n{}", include_str!("expire.sh")));
        lab.stop(host);
    }
    hosts.iter().for_each(|host| lab.start(host));
    let now = jiff::Timestamp::now();
    let before = leaves(lab);
    assert!(before.len() >= 10 && before.iter().all(|(_, expires)| *expires < now), "{before:?}");

    lab.keelwright(&["certs", "renew", "--yes"]).assert_success().assert_mentions(" works: ");
    let after = leaves(lab);
    assert!(after.len() >= before.len() - 1 && after.iter().all(|(_, expires)| *expires > now), "{after:?}");
    let nodes = lab.kubectl(&["get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"]);
    lab.assert_pod_reaches_service("cp1", nodes.rsplit(' ').next().unwrap());
}
