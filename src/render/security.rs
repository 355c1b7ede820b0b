//! The API server's flags and files for sign-in and admission.

use serde_json::{Value, json};

use super::File;
use crate::spec::{Oidc, Security, Spec};

/// The whole directory is mounted, as a file that is replaced would stay the old one in the container.
pub const DIRECTORY: &str = "/etc/kubernetes/security";
pub const AUTHENTICATION: &str = "/etc/kubernetes/security/authentication.yaml";
pub const ADMISSION: &str = "/etc/kubernetes/security/admission.yaml";
const NODE_SELECTOR: &str = "/etc/kubernetes/security/node-selector.yaml";
const ISSUERS_CA: &str = "/etc/kubernetes/security/oidc-ca.crt";
/// With it, the API server trusts only kubelets whose certificates are from the cluster's CA.
pub const KUBELETS_CA_FLAG: &str = "kubelet-certificate-authority";
/// Empty on a namespace, it frees its pods from the cluster's default node selector.
pub const NODE_SELECTOR_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/node-selector";
/// kubelet's probes, kubeadm and load balancers ask these without signing in.
const HEALTH_PATHS: [&str; 3] = ["/livez", "/readyz", "/healthz"];

pub fn arguments(spec: &Spec) -> Vec<(&'static str, String)> {
    let security = &spec.security;
    let mut flags = vec![
        ("authentication-config", security.has_authentication_file().then(|| AUTHENTICATION.to_owned())),
        ("admission-control-config-file", (!plugins(security).is_empty()).then(|| ADMISSION.to_owned())),
        (KUBELETS_CA_FLAG, security.signs_kubelets.then(|| "/etc/kubernetes/pki/ca.crt".to_owned())),
    ];
    if let Some(oidc) = by_flags(security).cloned() {
        flags.extend([
            ("oidc-issuer-url", Some(oidc.issuer)),
            ("oidc-client-id", Some(oidc.client_id)),
            ("oidc-ca-file", oidc.ca.map(|_| ISSUERS_CA.to_owned()).or(oidc.ca_file)),
            ("oidc-username-claim", oidc.username_claim),
            ("oidc-username-prefix", oidc.username_prefix),
            ("oidc-groups-claim", oidc.groups_claim),
            ("oidc-groups-prefix", oidc.groups_prefix),
        ]);
    }
    flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).collect()
}

/// It is on by default from 1.32.
pub fn feature_gate(spec: &Spec) -> Option<&'static str> {
    (spec.security.restricts_anonymous && spec.version.minor < 32)
        .then_some("AnonymousAuthConfigurableEndpoints=true")
}

fn by_flags(security: &Security) -> Option<&Oidc> {
    security.oidc.as_ref().filter(|_| !security.has_authentication_file())
}

pub fn files(spec: &Spec) -> Vec<File> {
    let security = &spec.security;
    let mut files =
        Vec::from_iter(by_flags(security).and_then(|oidc| Some(File::new(ISSUERS_CA, oidc.ca.clone()?))));
    if security.has_authentication_file() {
        files.push(File::yaml(AUTHENTICATION, &[authentication(spec)]));
    }
    let plugins = plugins(security);
    if !plugins.is_empty() {
        let admission = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
        files.push(File::yaml(ADMISSION, &[admission]));
    }
    files.extend(security.default_node_selector.iter().map(|selector| {
        File::yaml(
            NODE_SELECTOR,
            &[json!({"podNodeSelectorPluginConfig": {"clusterDefaultNodeSelector": selector}})],
        )
    }));
    files
}

/// Every issuer, however the inventory names it, as the structured file has it.
pub fn issuers(security: &Security) -> Vec<Value> {
    let mut all = security.jwt.clone().unwrap_or_default();
    let is_new = |oidc: &&Oidc| all.iter().all(|item| item["issuer"]["url"] != oidc.issuer);
    let by_variables = security.oidc.as_ref().filter(is_new).map(structured);
    all.extend(by_variables);
    all
}

/// Says what the flags would.
fn structured(oidc: &Oidc) -> Value {
    let claim = oidc.username_claim.as_deref().unwrap_or("sub");
    let prefix = match oidc.username_prefix.as_deref() {
        Some("-") => String::new(),
        Some(prefix) => prefix.to_owned(),
        None if claim == "email" => String::new(),
        None => format!("{}#", oidc.issuer),
    };
    let mut item = json!({
        "issuer": {"url": oidc.issuer, "audiences": [oidc.client_id]},
        "claimMappings": {"username": {"claim": claim, "prefix": prefix}},
    });
    if let Some(pem) = &oidc.ca {
        item["issuer"]["certificateAuthority"] = pem.as_str().into();
    }
    if let Some(claim) = &oidc.groups_claim {
        item["claimMappings"]["groups"] =
            json!({"claim": claim, "prefix": oidc.groups_prefix.as_deref().unwrap_or_default()});
    }
    item
}

fn authentication(spec: &Spec) -> Value {
    let security = &spec.security;
    // In an upgrade, the API server of the minor before reads it too, and v1 came with 1.34.
    let version = if spec.version.minor >= 35 { "v1" } else { "v1beta1" };
    let mut file = json!({
        "apiVersion": format!("apiserver.config.k8s.io/{version}"),
        "kind": "AuthenticationConfiguration",
        "jwt": issuers(security),
    });
    if security.restricts_anonymous {
        let given = security.anonymous.iter().filter(|given| given["enabled"] == true);
        let given = given.filter_map(|given| given["conditions"].as_array()).flatten();
        let paths = HEALTH_PATHS.into_iter().chain(given.filter_map(|condition| condition["path"].as_str()));
        let conditions =
            indexmap::IndexSet::<&str>::from_iter(paths).into_iter().map(|path| json!({"path": path}));
        file["anonymous"] = json!({"enabled": true, "conditions": Vec::from_iter(conditions)});
    }
    file
}

fn plugins(security: &Security) -> Vec<Value> {
    let mut plugins = Vec::new();
    if !security.event_limits.is_empty() {
        plugins.push(json!({"name": "EventRateLimit", "configuration": {
            "apiVersion": "eventratelimit.admission.k8s.io/v1alpha1",
            "kind": "Configuration",
            "limits": security.event_limits,
        }}));
    }
    plugins.extend(security.pod_security.iter().map(|levels| {
        json!({"name": "PodSecurity", "configuration": {
            "apiVersion": "pod-security.admission.config.k8s.io/v1",
            "kind": "PodSecurityConfiguration",
            "defaults": levels.defaults,
            "exemptions": levels.exemptions,
        }})
    }));
    plugins.extend(
        security
            .default_node_selector
            .iter()
            .map(|_| json!({"name": "PodNodeSelector", "path": NODE_SELECTOR})),
    );
    plugins
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    const OIDC: &str = "kube_oidc_auth: true\nkube_oidc_url: https://id.example.com/\nkube_oidc_client_id: k8s\n\
        kube_oidc_groups_claim: groups";

    #[test]
    fn restricted_anonymous_access_moves_the_issuer_from_the_flags_to_the_file_with_the_same_user_names() {
        let flags = |spec: &Spec| Vec::from_iter(arguments(spec).into_iter().map(|(flag, _)| flag));
        let plain = fixture_with(1, 0, OIDC);
        assert_eq!(flags(&plain), ["oidc-issuer-url", "oidc-client-id", "oidc-groups-claim"]);
        assert_eq!(files(&plain), []);

        let restricted = fixture_with(1, 0, &format!("{OIDC}\nkube_api_anonymous_auth: false"));
        assert_eq!(flags(&restricted), ["authentication-config"]);
        assert_eq!(
            authentication(&restricted)["jwt"][0]["claimMappings"],
            json!({"username": {"claim": "sub", "prefix": "https://id.example.com/#"}, "groups": {"claim": "groups", "prefix": ""}})
        );
    }

    #[test]
    fn the_health_endpoints_stay_open_whatever_is_asked() {
        let open = |anonymous: &str| {
            let vars = format!(
                "kube_apiserver_use_authentication_config_file: true\nkube_apiserver_authentication_config_anonymous: {anonymous}"
            );
            let file = authentication(&fixture_with(1, 0, &vars));
            file["anonymous"]["conditions"]
                .as_array()
                .map(|all| Vec::from_iter(all.iter().map(|it| it["path"].clone())))
        };
        assert_eq!(open("{enabled: true, conditions: []}"), None);
        assert_eq!(open("{enabled: false}").unwrap(), HEALTH_PATHS);
        assert_eq!(
            open("{enabled: true, conditions: [{path: /version}]}").unwrap()[2..],
            ["/healthz", "/version"]
        );
    }
}
