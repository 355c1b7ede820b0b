//! Stages with real Helm and `tests/fixtures/greeter`, for the clusters of `settings` and `bundle`.

use serde_json::{Value, json};

use crate::support::{Lab, Outcome};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const RELEASES: &str = "keelwright_helm_releases";
/// What `signature.vault` gives as `vaulted_signature`.
const SECRET: &str = "quince-signature";

/// Puts the chart into a repository on the mirror, and lists it in the inventory.
pub fn publish_and_list(lab: &Lab) {
    lab.jump(&format!(
        r#"mkdir ../jump/mirror/charts; cd ../jump/mirror/charts
        tar -czf greeter-1.0.0.tgz -C '{FIXTURES}' greeter
        digest=$(sha256sum <greeter-1.0.0.tgz | cut -c 1-64)
        echo "entries: {{greeter: [{{version: 1.0.0, digest: '$digest', urls: [greeter-1.0.0.tgz]}}]}}" >index.yaml"#
    ));
    let release = json!({
        "name": "greeter", "namespace": "hall", "values": {"greeting": "good day"},
        "repository": "http://10.77.0.1:8080/charts", "chart": "greeter", "version": "1.0.0",
    });
    lab.set_variable(RELEASES, json!([release]));
}

fn edit(lab: &Lab, key: &str, value: Value) {
    let mut releases = lab.variable(RELEASES);
    releases[0][key] = value;
    lab.set_variable(RELEASES, releases);
}

/// What the Ready pods of the release say.
pub fn greeting(lab: &Lab) -> String {
    let ready = r#"{.items[?(@.status.containerStatuses[0].ready==true)].spec.containers[0].env[0].value}"#;
    lab.kubectl(&["get", "pods", "-n", "hall", &format!("-o=jsonpath={ready}")])
}

/// The install has brought the release. `source` is `--bundle FILE`, or nothing.
pub fn it_is_changed_rolled_back_and_removed(lab: &Lab, source: &[&str]) {
    lab.write("signature.vault", include_str!("../fixtures/signature.vault"));
    lab.write("vault-password", "open sesame");
    let run = |words: &[&str]| -> Outcome {
        let vault = ["-e", "@signature.vault", "--vault-password-file", "vault-password"];
        let outcome = lab.keelwright(&[words, &vault, source].concat());
        assert!(!outcome.text().contains(SECRET), "{outcome}");
        outcome
    };
    let helm = |words: &str| {
        let helm = "/usr/local/lib/keelwright/helm/helm --kubeconfig /etc/kubernetes/admin.conf -n hall";
        serde_json::from_str::<Value>(&lab.on("cp1", &format!("{helm} {words} -o json"))).unwrap()
    };
    assert_eq!(greeting(lab), "good day");
    // Helm 4 takes this for a conflict, unless it is told otherwise.
    let edited = r#"[{"op": "replace", "path": "/data/signature", "value": "bWU="}]"#;
    lab.kubectl(&["patch", "-n", "hall", "secret/greeter", "--type=json", "-p", edited]);

    edit(lab, "values", json!({"greeting": "good night", "signature": "{{ vaulted_signature }}"}));
    run(&["plan", "--diff"])
        .assert_mentions(r#"-greeting: "good day""#)
        .assert_mentions(r#"+greeting: "good night""#);
    run(&["apply", "--yes"]).assert_success();
    assert_eq!(helm("get values greeter"), json!({"greeting": "good night", "signature": SECRET}));
    let working = lab.variable(RELEASES);

    edit(lab, "values", json!({"greeting": ""}));
    run(&["apply", "--yes"])
        .assert_status(1)
        .assert_mentions("was rolled back to revision 2")
        .assert_mentions("I have nothing to say");
    assert_eq!(greeting(lab), "good night");
    lab.set_variable(RELEASES, working);
    run(&["plan"]).assert_success().assert_mentions("nothing to change");

    lab.remove_variable(RELEASES);
    run(&["apply", "--yes"]).assert_success().assert_mentions("uninstalled release hall/greeter");
    assert_eq!(helm("list"), json!([]));
    lab.try_jump(&format!("grep -r {SECRET} .keelwright \"$XDG_CACHE_HOME\"")).assert_status(1);
    lab.try_on("cp1", &format!("grep -rsa {SECRET} /run/keelwright* /var/lib/keelwright /etc/keelwright || journalctl | grep {SECRET}"))
        .assert_status(1);
}

/// Needs `publish_and_list` to have run.
pub fn charts_come_from_a_registry_and_a_directory_and_a_bad_one_changes_nothing(lab: &Lab) {
    lab.jump(&format!(
        "cp -r '{FIXTURES}/greeter' .; tar -xzf ../jump/mirror/get.helm.sh/helm-* --strip-components 1
        HOME=$PWD ./helm push --plain-http ../jump/mirror/charts/greeter-1.0.0.tgz oci://10.77.0.1:5000/charts; rm helm"
    ));
    let releases = json!([
        {"name": "near", "namespace": "hall", "chart": "./greeter", "values": {"signature": null}},
        {"name": "far", "namespace": "hall", "chart": "oci://ghcr.io/charts/greeter", "version": "1.0.0"},
    ]);
    lab.set_variable(RELEASES, releases);
    let refused =
        lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("error[release-invalid]");
    refused.assert_mentions("a signature is needed").assert_mentions("group_vars/all.yml:");
    assert_eq!(greeting(lab), "");

    edit(lab, "values", json!({"greeting": ""}));
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("was uninstalled");
    edit(lab, "values", json!({"greeting": "hi"}));
    lab.apply();
    assert_eq!(greeting(lab), "hello hi");
    lab.apply().assert_mentions("nothing needed changing");
    lab.jump("echo '# edited' >>greeter/values.yaml");
    lab.keelwright(&["plan"]).assert_mentions("upgrade release hall/near: its chart has changed");
    lab.remove_variable(RELEASES);
    lab.apply();
}

pub fn a_manifest_is_applied_compared_and_refused_at_its_line(lab: &Lab) {
    let good = include_str!("../fixtures/manifests/greeting.yaml");
    lab.write("objects/greeting.yaml", good);
    lab.set_variable("keelwright_manifests", json!(["objects"]));
    lab.apply();
    lab.apply().assert_mentions("nothing needed changing");

    let changed = good.replace("hello", "good day");
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: door}\nspec: {ports: [{port: 70000}]}\n";
    lab.write("objects/greeting.yaml", &format!("{changed}---\n{service}"));
    let refused =
        lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("error[manifest-file-invalid]");
    refused.assert_mentions("objects/greeting.yaml:8").assert_mentions("70000");
    assert_eq!(lab.get(&["configmap", "greeting"])["data"]["text"], "hello");

    lab.write("objects/greeting.yaml", &changed);
    lab.keelwright(&["plan", "--diff"]).assert_mentions("+  text: good day");
    lab.apply();
    assert_eq!(lab.get(&["configmap", "greeting"])["data"]["text"], "good day");
    lab.remove_variable("keelwright_manifests");
}
