use super::Fix::{Edits, Words};
use super::*;
use crate::finding::Severity;

const RELEASE: &str = "\
keelwright_helm_releases:
  - name: web
    namespace: shop
    repository: https://charts.example.com
    chart: web
    version: 1.10.0
    values: {replicas: 2}
";

#[test]
fn a_malformed_release_is_refused_at_its_own_line() {
    for (sound, faulty, at, cause) in [
        ("name: web", "name: Web_1", 2, "cannot be a name"),
        ("    namespace: shop\n", "", 2, "has no namespace"),
        ("https://charts.example.com", "charts", 4, "repository"),
        ("version: 1.10.0", "version: ^1.10", 6, "not an exact version"),
        ("version: 1.10.0", "version: 1.10", 6, "\"1.10\""),
        ("    version: 1.10.0\n", "", 2, "has no version"),
        ("values:", "valuse:", 7, "valuse"),
        ("{replicas: 2}", "[replicas]", 7, "values"),
        ("    repository: https://charts.example.com\n", "", 4, "neither an archive nor a directory"),
        (
            "repository: https://charts.example.com\n    chart: web",
            "chart: https://example.com/web.tgz",
            2,
            "no digest",
        ),
    ] {
        let finding =
            in_vars("value-invalid", Words, &RELEASE.replace(sound, &format!("«{faulty}|{sound}»")));
        assert_eq!(line(&finding), format!("group_vars/all.yml:{at}"), "{finding:?}");
        assert!(finding.message.contains(cause), "{finding:?}");
    }
    let twice = format!(
        "{RELEASE}  - {{name: «web|api», namespace: shop, chart: 'oci://r.example.com/web', version: 1.0.0}}"
    );
    assert_eq!(line(&in_vars("value-invalid", Words, &twice)), "group_vars/all.yml:8");
    in_vars("version-unsupported", Edits, &format!("{RELEASE}helm_version: 3.«12|13».0"));
}

#[test]
fn the_hardening_guide_is_taken_without_a_finding() {
    let guide = include_str!("../../../../tests/fixtures/hardening.yml");
    assert_clean(&workspace(&format!("{HOSTS}[etcd:children]\nkube_control_plane\n"), guide));
    let (spec, _) = spec::read(&workspace(HOSTS, guide).inventory().unwrap(), &Overrides::default());
    assert_eq!(super::super::pulls_despite_a_bundle(&spec).unwrap().place.unwrap().line, 25);
}

#[test]
fn sign_in_and_hardening_that_cannot_work_are_refused() {
    let oidc = "kube_oidc_auth: true\nkube_oidc_url: https://id.example.com\nkube_oidc_client_id: k8s\n";
    in_vars("value-invalid", Words, &oidc.replace("https", "«http|https»"));
    in_vars("setting-missing", Words, &oidc.replace("kube_oidc_client_id", "«# |»kube_oidc_client_id"));
    in_vars("value-invalid", Words, &format!("{oidc}«kube_oidc_ca_cert: bm90IGEgQ0E=|»"));
    let structured =
        "kube_apiserver_use_authentication_config_file: true\nkube_apiserver_authentication_config_jwt:\n";
    let item = "- issuer: {url: 'https://id.example.com', audiences: [k8s]}\n  claimMappings: {username: {claim: sub«|, prefix: ''»}}";
    assert_eq!(
        line(&in_vars("value-invalid", Words, &format!("{structured}{item}"))),
        "group_vars/all.yml:4"
    );
    in_vars(
        "settings-contradict",
        Words,
        "kube_apiserver_enable_admission_plugins: [«EventRateLimit|PodSecurity»]",
    );
    in_vars("settings-contradict", Words, "additional_sysctl: [{name: net.ipv4.ip_forward, value: «0|1»}]");
    in_vars(
        "address-expected",
        Words,
        "kubelet_systemd_hardening: true\nkubelet_secure_addresses: localhost «cp1|192.0.2.0/24»",
    );
    in_vars(
        "settings-contradict",
        Edits,
        "enable_nodelocaldns: true\nnodelocaldns_ip: «10.233.0.53|169.254.20.10»",
    );
}

#[test]
fn a_variable_that_was_waived_as_unsupported_stays_ignored() {
    for (waiver, left) in [("setting-unsupported:metrics_server_enabled", 1), ("setting-unsupported", 0)] {
        let vars =
            format!("metrics_server_enabled: true\nhelm_enabled: true\nkeelwright_waive: ['{waiver}']");
        let (spec, found) = spec::read(&workspace(HOSTS, &vars).inventory().unwrap(), &Overrides::default());
        assert_eq!((spec.addons.metrics_server.is_some(), spec.helm.is_installed), (false, left == 1));
        let said = Vec::from_iter(found.iter().map(|it| (it.id.as_str(), it.severity)));
        assert_eq!(said, vec![("setting-waived", Severity::Note); 2 - left]);
    }
}

#[test]
fn ingress_nginx_is_said_to_be_retired() {
    let finding = in_vars("setting-unsupported", Edits, "ingress_nginx_enabled: «true|false»");
    assert!(finding.message.contains("retired") && finding.message.contains("keelwright_helm_releases"));
}
