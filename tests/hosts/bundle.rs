//! A bundle, and installs from it while the mirror and the registry are switched off.

use std::fs;

use serde_json::{Value, json};

use crate::releases;
use crate::support::{Lab, VIP};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Upstream's images are indexes of several architectures, and the lab's own are not.
fn publish_index(lab: &Lab) -> String {
    let repository = "http://10.77.0.1:5000/v2/e2e-test-images/busybox/manifests";
    let fetch = format!("curl -fsS -H 'Accept: {MANIFEST}' {repository}/1.36.1-1 -o manifest.json");
    let digest = lab.jump(&format!("{fetch}; sha256sum <manifest.json | cut -c 1-64"));
    let entry = |architecture: &str| {
        json!({
            "mediaType": MANIFEST,
            "digest": format!("sha256:{digest}"),
            "size": lab.read("manifest.json").len(),
            "platform": {"os": "linux", "architecture": architecture},
        })
    };
    let index =
        json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry("s390x"), entry("amd64")]});
    lab.write("index.json", &index.to_string());
    let put =
        format!("curl -fsS -X PUT -H 'Content-Type: {INDEX}' --data-binary @index.json {repository}/many");
    let digest =
        lab.jump(&format!("{put}; sha256sum <index.json | cut -c 1-64; rm index.json manifest.json"));
    format!("registry.k8s.io/e2e-test-images/busybox:many@sha256:{digest}")
}

pub fn switch_off_the_internet(lab: &Lab) {
    lab.jump("ss -Hltnp 'sport = :8080 or sport = :5000' | grep -oP 'pid=\\K[0-9]+' | xargs kill");
    lab.jump("rm -rf \"${XDG_CACHE_HOME:?}/keelwright\"");
    for port in [8080, 5000] {
        crate::support::wait_until("a server to end", 20, || {
            !lab.try_jump(&format!("curl -s http://10.77.0.1:{port}/")).succeeded()
        });
    }
}

#[test]
#[ignore = "needs the lab, upstream's manifests: run tests/run"]
fn a_cluster_is_installed_and_grown_from_a_bundle_alone() {
    let lab = Lab::up("--control-planes 1 --workers 0 --spare 1 --containerd 1.7");
    lab.set_variable("keelwright_endpoint_mode", "kube-vip");
    lab.set_variable("kube_vip_address", VIP);
    lab.set_variable("kubernetes_loadbalancer", "kube_vip");
    lab.set_variable("kubernetes_loadbalancer_addresses", json!(["range-global: 10.77.0.200-10.77.0.203"]));
    lab.set_variable("keelwright_verify_image", publish_index(&lab));
    releases::publish_and_list(&lab);
    lab.keelwright(&["bundle", "-o", "hosts.yaml"]).assert_status(2).assert_mentions("is not a bundle");
    lab.keelwright(&["bundle", "-o", "b.tar", "--arch", "arm64"]).assert_status(1);
    assert!(!lab.path("b.tar").exists());

    let made = lab.keelwright(&["bundle", "-o", "b.tar"]).assert_success();
    made.assert_mentions(&lab.jump("sha256sum <b.tar | cut -c 1-64"))
        .assert_mentions("cp1 must have the packages tar, gzip, findutils, diffutils, iptables");
    let index: Value = serde_json::from_str(&lab.jump("tar -xOf b.tar keelwright-bundle.json")).unwrap();
    let check = |file: &str| lab.keelwright(&["check", "--json", "--bundle", file]);
    assert_eq!(check("b.tar").finding("bundle-needs-packages")["hosts"], json!(["cp1"]));
    lab.hosts().iter().for_each(|host| lab.install_packages(host, "iptables"));
    switch_off_the_internet(&lab);

    let before = lab.files("cp1");
    lab.jump("cp b.tar bad.tar; printf XXXX | dd of=bad.tar bs=1M seek=300 conv=notrunc status=none");
    let apply =
        |file: &str, extra: &[&str]| lab.keelwright(&[&["apply", "--yes", "--bundle", file], extra].concat());
    apply("bad.tar", &[]).assert_status(1).assert_mentions("has the wrong checksum");
    lab.jump("truncate -s 200M bad.tar");
    check("bad.tar").finding("bundle-damaged");
    fs::remove_file(lab.path("bad.tar")).unwrap();
    let other = ["-e", "coredns_image_tag=v1.8.4", "--waive", "bundle-incomplete"];
    apply("b.tar", &other).assert_status(1).assert_mentions("lacks registry.k8s.io/coredns/coredns:v1.8.4");
    lab.assert_files_unchanged("cp1", &before);

    apply("b.tar", &[]).assert_success().assert_mentions("1 node verified");
    let mut carried: Vec<&str> =
        index["images"].as_array().unwrap().iter().map(|image| image["name"].as_str().unwrap()).collect();
    let used = lab.kubectl(&["get", "pods", "-A", "-o=jsonpath={..spec.containers[*].image}"]);
    carried.retain(|name| !used.split(' ').any(|image| image == *name) && !name.contains("busybox"));
    assert_eq!(carried, ["registry.k8s.io/pause:3.10.1"], "images that nothing runs");
    apply("b.tar", &[]).assert_success().assert_mentions("nothing needed changing");
    lab.stage("a Helm release", |lab| {
        releases::it_is_changed_rolled_back_and_removed(lab, &["--bundle", "b.tar"])
    });

    lab.add_host("spare1", &["kube_node"]);
    let mut wizard = lab.terminal(&["--bundle", "b.tar"]);
    wizard.wait_for_text("• new", 90);
    wizard.press_until("6", "Ready to run", 90);
    wizard.press_until("r", "Add spare1 to cluster", 90);
    wizard.press_until("y", "Succeeded after", 240);
    lab.wait_for_ready_nodes(&["cp1", "spare1"]);
    let images =
        lab.on("spare1", "ctr -n k8s.io images list 'labels.\"io.cri-containerd.pinned\"==pinned' -q");
    assert!(images.contains("kube-proxy") && !images.contains("kube-apiserver"), "{images}");
}
