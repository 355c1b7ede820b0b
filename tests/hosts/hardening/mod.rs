//! A cluster with every variable of Kubespray's hardening guide, and with an OIDC issuer.

use serde_json::{Value, json};

use crate::day_two::{NEW, UPGRADABLE, assert_runs};
use crate::releases;
use crate::support::{Lab, Outcome, wait_for};

const ISSUER: &str = "https://10.77.0.1:5556";

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_hardened_cluster_is_installed_signs_people_in_takes_a_worker_and_upgrades() {
    let lab = Lab::up(&format!("--control-planes 1 --workers 1 --spare 1 {UPGRADABLE}"));
    lab.write("group_vars/k8s_cluster.yml", include_str!("../../fixtures/hardening.yml"));
    lab.jump(include_str!("issuer.sh"));
    for (name, value) in [
        ("kube_oidc_auth", json!(true)),
        ("kube_oidc_url", json!(ISSUER)),
        ("kube_oidc_client_id", json!("cluster")),
        ("kube_oidc_groups_claim", json!("teams")),
        ("kube_oidc_ca_cert", json!(lab.jump("base64 -w 0 issuer/ca.pem"))),
        ("additional_sysctl", json!([{"name": "net.ipv4.tcp_keepalive_time", "value": 321}])),
        ("helm_enabled", json!(true)),
    ] {
        lab.set_variable(name, value);
    }
    lab.set_host_variable("w1", "node_labels", json!({"network": "srv1"}));
    releases::publish_and_list(&lab);
    lab.stages(&[
        ("a wrong issuer", a_wrong_issuer_is_caught_before_any_change),
        ("install", install),
        ("a token", |lab| assert_token_signs_in(lab, &format!("{ISSUER}#1234"))),
        ("admission", a_privileged_pod_is_refused),
        ("a forged request", a_node_gets_no_certificate_for_another_name),
        ("a person", a_persons_kubeconfig_has_their_name_and_a_limited_life),
        ("structured authentication", the_issuer_moves_to_the_file_and_anonymous_access_ends),
        ("a worker", a_worker_joins_without_anonymous_access),
        ("an upgrade", an_upgrade_keeps_it_all),
        ("reset", reset_leaves_none_of_it),
    ]);
}

fn a_wrong_issuer_is_caught_before_any_change(lab: &Lab) {
    let before = lab.files("cp1");
    let other_ca = json!({"kube_oidc_ca_cert": include_str!("../../fixtures/ca.crt")}).to_string();
    for (wrong, cause) in [
        (format!("kube_oidc_url={ISSUER}/"), format!("it calls itself {ISSUER}")),
        ("kube_oidc_url=https://10.77.0.1:5557".to_owned(), "port 5557".to_owned()),
        (other_ca, "its certificate is not trusted".to_owned()),
    ] {
        let run = lab.keelwright(&["apply", "--yes", "-e", &wrong]).assert_status(1);
        run.assert_mentions("error[issuer-unusable]").assert_mentions(&cause);
    }
    lab.assert_files_unchanged("cp1", &before);
}

fn install(lab: &Lab) {
    lab.apply();
    lab.apply().assert_mentions("nothing needed changing");
    assert_eq!(releases::greeting(lab), "good day");
    assert_eq!(lab.on("cp1", "helm --kubeconfig /etc/kubernetes/admin.conf list -qA"), "greeter");
    assert_eq!(lab.on("w1", "cat /proc/sys/net/ipv4/tcp_keepalive_time"), "321");
    assert!(lab.on("w1", "systemctl show kubelet -p IPAddressAllow").contains("10.77.0.11/32"));
    lab.on("cp1", "ss -Hltn 'sport = :10257' | grep 127.0.0.1; test -s /var/log/kubernetes/audit/*");
    assert_eq!(anonymous_status(lab, "/api/v1/namespaces/kube-public/configmaps/cluster-info"), "403");
    assert_kubelet_is_trusted(lab, "w1");
    let has_static_pods = |node: &str| {
        lab.kubectl(&["get", "--raw", &format!("/api/v1/nodes/{node}/proxy/configz")])
            .contains("kubernetes/manifests")
    };
    assert_eq!(["cp1", "w1"].map(has_static_pods), [true, false]);
}

fn anonymous_status(lab: &Lab, path: &str) -> String {
    lab.jump(&format!("curl -sk -o /dev/null -w '%{{http_code}}' https://10.77.0.11:6443{path}"))
}

fn assert_kubelet_is_trusted(lab: &Lab, node: &str) {
    let ask = format!(
        "curl -s -o /dev/null -w '%{{http_code}}' --cacert /etc/kubernetes/pki/ca.crt https://{}:10250/pods",
        lab.address(node)
    );
    assert_eq!(lab.on("cp1", &ask), "401");
}

fn who_is(outcome: Outcome) -> Value {
    let user = &outcome.assert_success().json()["status"]["userInfo"];
    json!([user["username"], user["groups"]])
}

fn assert_token_signs_in(lab: &Lab, name: &str) {
    let ask = |token: &str| {
        let server =
            ["--server=https://10.77.0.11:6443", "--certificate-authority=/etc/kubernetes/pki/ca.crt"];
        lab.run_on(
            "cp1",
            &[
                &["kubectl", "--kubeconfig=/dev/null", "auth", "whoami", "-o=json", "--token", token],
                &server[..],
            ]
            .concat(),
        )
    };
    let token = lab.read("issuer/token");
    // The API server reads the issuer's keys some seconds after it has started.
    wait_for("the token to be taken", 60, || ask(&token).result());
    assert_eq!(who_is(ask(&token)), json!([name, ["ops", "system:authenticated"]]));
    ask(&token[..token.len() - 4]).assert_status(1);
}

fn a_privileged_pod_is_refused(lab: &Lab) {
    let run = lab.try_kubectl(&["run", "root", "--image=busybox", "--privileged"]).assert_status(1);
    run.assert_mentions("violates PodSecurity \"restricted:latest\": privileged");
    assert_eq!(
        lab.get(&["pods", "-n", "hall"])["items"][0]["spec"]["nodeSelector"],
        json!({"network": "srv1"})
    );
}

fn a_node_gets_no_certificate_for_another_name(lab: &Lab) {
    lab.on(
        "w1",
        r#"request=$(openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null \
            -subj /O=system:nodes/CN=system:node:w1 -addext subjectAltName=DNS:w1,IP:10.77.0.21,IP:10.77.0.11 | base64 -w 0)
        curl -fsS --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem --json @- \
            https://10.77.0.11:6443/apis/certificates.k8s.io/v1/certificatesigningrequests <<END
{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": "forged"}, "spec": {
 "signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"], "request": "$request"}}
END
        rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet"#,
    );
    // Nothing but the timer approves this one.
    wait_for("a new certificate", 150, || {
        lab.try_on("w1", "ls /var/lib/kubelet/pki/kubelet-server-current.pem").result()
    });
    assert_eq!(lab.get(&["csr", "forged"])["status"], json!({}));
}

fn a_persons_kubeconfig_has_their_name_and_a_limited_life(lab: &Lab) {
    let words = ["kubeconfig", "--user-name", "auditor one", "--group", "night, \"late\"", "--ttl", "2h"];
    let kubeconfig = lab.keelwright(&words).assert_success().stdout;
    lab.on("cp1", &format!("cat >/run/person <<'END'\n{kubeconfig}\nEND"));
    let asked = lab.try_on("cp1", "kubectl --kubeconfig /run/person auth whoami -o json");
    assert_eq!(who_is(asked), json!(["auditor one", ["night, \"late\"", "system:authenticated"]]));
    lab.try_on("cp1", "kubectl --kubeconfig /run/person get nodes").assert_mentions("Forbidden");
    let lasts = |seconds: u32| {
        let certificate = "sed -n 's/.*client-certificate-data: //p' /run/person | base64 -d";
        lab.try_on("cp1", &format!("{certificate} | openssl x509 -checkend {seconds}")).succeeded()
    };
    assert_eq!([lasts(6600), lasts(7300)], [true, false]);
}

fn the_issuer_moves_to_the_file_and_anonymous_access_ends(lab: &Lab) {
    let jwt = json!({
        "issuer": {"url": ISSUER, "audiences": ["cluster"], "certificateAuthority": lab.read("issuer/ca.pem")},
        "claimMappings": {"username": {"expression": "'staff:' + claims.sub"}, "groups": {"claim": "teams", "prefix": ""}},
    });
    lab.remove_variable("kube_oidc_auth");
    lab.set_variable("kube_apiserver_use_authentication_config_file", true);
    lab.set_variable("kube_apiserver_authentication_config_jwt", json!([jwt]));
    lab.set_variable("kube_api_anonymous_auth", false);
    lab.apply();
    assert_token_signs_in(lab, "staff:1234");
    assert_eq!(["/readyz", "/version"].map(|path| anonymous_status(lab, path)), ["200", "401"]);
}

fn a_worker_joins_without_anonymous_access(lab: &Lab) {
    lab.add_host("spare1", &["kube_node"]);
    lab.apply();
    lab.wait_for_ready_nodes(&["cp1", "spare1", "w1"]);
    assert_kubelet_is_trusted(lab, "spare1");
    lab.keelwright(&["plan"]).assert_success().assert_mentions("nothing to change");
    let doctor = lab.keelwright(&["doctor", "--json"]).assert_success();
    assert!(doctor.findings().iter().all(|it| it["severity"] != "error"), "{doctor}");
}

fn an_upgrade_keeps_it_all(lab: &Lab) {
    lab.ask_for_the_upgrade();
    lab.keelwright(&["upgrade", "--yes"]).assert_success();
    assert_runs(lab, NEW, &[]);
    assert_token_signs_in(lab, "staff:1234");
    a_privileged_pod_is_refused(lab);
    assert_eq!(
        lab.kubectl(&["get", "rolebindings", "-n", "kube-public", "-o=name"]).matches("clusterinfo").count(),
        0
    );
    lab.keelwright(&["plan"]).assert_success().assert_mentions("nothing to change");
}

fn reset_leaves_none_of_it(lab: &Lab) {
    lab.keelwright(&["reset", "--yes"]).assert_success();
    let left = "find /etc/kubernetes /etc/systemd/system /etc/sysctl.d /usr/local -type f 2>/dev/null | grep -E 'kubernetes/|approve|kubelet|helm|keelwright' || true";
    assert_eq!(lab.on("cp1", left), "");
}
