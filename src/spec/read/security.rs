//! Reads sign-in and hardening.

use base64::Engine;
use serde_json::{Value, json};

use super::Reader;
use super::items::Item;
use crate::spec::setting::*;
use crate::spec::{Kind, Oidc, PodSecurity, Security, Setting, local_file};

pub fn read(r: &mut Reader) -> Security {
    let is_structured = r.flag(KUBE_APISERVER_USE_AUTHENTICATION_CONFIG_FILE);
    let configures_admission = r.flag(KUBE_APISERVER_ADMISSION_CONTROL_CONFIG_FILE);
    let mut security = Security {
        oidc: r.flag(KUBE_OIDC_AUTH).then(|| oidc(r)),
        jwt: is_structured.then(|| jwt(r)),
        anonymous: is_structured.then(|| r.get(KUBE_APISERVER_AUTHENTICATION_CONFIG_ANONYMOUS)).flatten(),
        restricts_anonymous: !r.flag(KUBE_API_ANONYMOUS_AUTH),
        hides_cluster_info: r.flag(REMOVE_ANONYMOUS_ACCESS),
        pod_security: r.flag(KUBE_POD_SECURITY_USE_DEFAULT).then(|| pod_security(r)),
        event_limits: if configures_admission { event_limits(r) } else { Vec::new() },
        default_node_selector: configures_admission
            .then(|| r.opt(KUBE_APISERVER_ADMISSION_PLUGINS_PODNODESELECTOR_DEFAULT_NODE_SELECTOR))
            .flatten(),
        signs_kubelets: r.flag(KUBELET_ROTATE_SERVER_CERTIFICATES),
    };
    if let Some(given) = &security.anonymous {
        let has_conditions = given["conditions"].as_array().is_some_and(|paths| !paths.is_empty());
        security.restricts_anonymous |= given["enabled"] != true || has_conditions;
    }
    if security.has_authentication_file() && security.oidc.as_ref().is_some_and(|oidc| oidc.ca_file.is_some())
    {
        let why = "cannot be used with restricted anonymous access or structured authentication";
        r.refuse(KUBE_OIDC_CA_FILE, "settings-contradict", why, "give the CA itself in kube_oidc_ca_cert");
    }
    security
}

const ISSUER_FIX: &str = "write the issuer as its tokens do: https, with no login, query or fragment";

fn is_issuer(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| {
        url.scheme() == "https" && url.username().is_empty() && url.query().or(url.fragment()).is_none()
    })
}

fn oidc(r: &mut Reader) -> Oidc {
    for row in [KUBE_OIDC_URL, KUBE_OIDC_CLIENT_ID] {
        if !r.has(row) {
            r.refuse(
                KUBE_OIDC_AUTH,
                "setting-missing",
                format!("is on, and {row} is not set"),
                &format!("set {row}"),
            );
        }
    }
    let issuer = r.opt::<String>(KUBE_OIDC_URL).inspect(|issuer| {
        if !is_issuer(issuer) {
            r.invalid(KUBE_OIDC_URL, "is no URL of an issuer", ISSUER_FIX);
        }
    });
    let ca = r.opt::<String>(KUBE_OIDC_CA_CERT).and_then(|text| {
        let decoded =
            base64::engine::general_purpose::STANDARD.decode(text.split_whitespace().collect::<String>());
        let refuse =
            |why| r.invalid(KUBE_OIDC_CA_CERT, why, "give the CA's certificate as PEM, or that in base64");
        local_file::certificates_in(decoded.unwrap_or(text.into())).map_err(refuse).ok()
    });
    Oidc {
        issuer: issuer.unwrap_or_default(),
        client_id: r.text(KUBE_OIDC_CLIENT_ID),
        ca_file: (!r.has(KUBE_OIDC_CA_CERT)).then(|| r.opt(KUBE_OIDC_CA_FILE)).flatten(),
        ca,
        username_claim: r.opt(KUBE_OIDC_USERNAME_CLAIM),
        username_prefix: r.opt(KUBE_OIDC_USERNAME_PREFIX),
        groups_claim: r.opt(KUBE_OIDC_GROUPS_CLAIM),
        groups_prefix: r.opt(KUBE_OIDC_GROUPS_PREFIX),
    }
}

/// Refuses the mistakes with which an API server would not start.
fn jwt(r: &mut Reader) -> Vec<Value> {
    let keys = ["issuer", "claimValidationRules", "claimMappings", "userValidationRules"];
    let mut all: Vec<Value> = Vec::new();
    for item in Item::all(r, KUBE_APISERVER_AUTHENTICATION_CONFIG_JWT, &keys) {
        let (issuer, mappings) = (&item.located.value["issuer"], &item.located.value["claimMappings"]);
        let audiences = issuer["audiences"].as_array().map_or(0, Vec::len);
        let lacks_prefix =
            |name: &&str| mappings[name]["claim"].is_string() && !mappings[name]["prefix"].is_string();
        let is_bad_ca =
            |pem: &str| local_file::certificates_in(pem.into()).is_err() || !pem.contains("-----BEGIN");
        if !issuer["url"].as_str().is_some_and(is_issuer) {
            item.refuse(r, "issuer", "issuer.url is no URL of an issuer", ISSUER_FIX);
        } else if all.iter().any(|earlier| earlier["issuer"]["url"] == issuer["url"]) {
            item.refuse(r, "issuer", "this issuer is listed twice", "give one item all of its audiences");
        } else if audiences == 0 || (audiences > 1 && issuer["audienceMatchPolicy"] != "MatchAny") {
            let fix = "list one, or several with `audienceMatchPolicy: MatchAny`";
            item.refuse(r, "issuer", "issuer.audiences is not usable", fix);
        } else if issuer["certificateAuthority"].as_str().is_some_and(|pem| !pem.is_empty() && is_bad_ca(pem))
        {
            item.refuse(r, "issuer", "issuer.certificateAuthority holds no certificate", "give it as PEM");
        } else if mappings["username"]["claim"].is_string() == mappings["username"]["expression"].is_string()
        {
            let why = "claimMappings.username needs either a claim or an expression";
            item.refuse(r, "claimMappings", why, "give one of them");
        } else if let Some(name) = ["username", "groups"].into_iter().find(lacks_prefix) {
            let why = format!("claimMappings.{name} has a claim and no prefix");
            item.refuse(r, "claimMappings", &why, "for none, write `prefix: ''`");
        }
        all.push(item.located.value);
    }
    all
}

fn pod_security(r: &mut Reader) -> PodSecurity {
    let mut defaults = serde_json::Map::new();
    for (mode, level, version) in [
        ("enforce", KUBE_POD_SECURITY_DEFAULT_ENFORCE, KUBE_POD_SECURITY_DEFAULT_ENFORCE_VERSION),
        ("audit", KUBE_POD_SECURITY_DEFAULT_AUDIT, KUBE_POD_SECURITY_DEFAULT_AUDIT_VERSION),
        ("warn", KUBE_POD_SECURITY_DEFAULT_WARN, KUBE_POD_SECURITY_DEFAULT_WARN_VERSION),
    ] {
        let release = r.text(version);
        if release != "latest" && release.strip_prefix("v1.").is_none_or(|minor| minor.parse::<u8>().is_err())
        {
            r.invalid(version, format!("is {release}"), "write `latest`, or a release such as `v1.34`");
        }
        defaults.insert(mode.to_owned(), r.text(level).into());
        defaults.insert(format!("{mode}-version"), release.into());
    }
    let mut once = |row: &'static Setting| indexmap::IndexSet::<String>::from_iter(r.list(row));
    let mut namespaces = once(KUBE_POD_SECURITY_EXEMPTIONS_NAMESPACES);
    // kube-proxy and the pod network could not run otherwise.
    namespaces.insert("kube-system".to_owned());
    let exemptions = json!({
        "namespaces": Vec::from_iter(namespaces),
        "usernames": Vec::from_iter(once(KUBE_POD_SECURITY_EXEMPTIONS_USERNAMES)),
        "runtimeClasses": Vec::from_iter(once(KUBE_POD_SECURITY_EXEMPTIONS_RUNTIME_CLASS_NAMES)),
    });
    PodSecurity { defaults, exemptions }
}

fn event_limits(r: &mut Reader) -> Vec<Value> {
    const TYPE: Kind = Kind::Choice(&["Server", "Namespace", "User", "SourceAndObject"]);
    const COUNT: Kind = Kind::Number(1, i32::MAX as u64);
    let items =
        Item::named(r, KUBE_APISERVER_ADMISSION_EVENT_RATE_LIMITS, &["type", "qps", "burst", "cache_size"]);
    let limit = |item: &Item| {
        let [qps, burst] = ["qps", "burst"].map(|key| item.required(r, key, COUNT)?.parse::<u64>().ok());
        let mut limit = json!({"type": item.required(r, "type", TYPE)?, "qps": qps?, "burst": burst?});
        if let Some(size) = item.value(r, "cache_size", COUNT) {
            limit["cacheSize"] = size;
        }
        Some(limit)
    };
    items.iter().filter_map(limit).collect()
}

/// As systemd's `IPAddressAllow` takes them.
pub fn kubelet_allowed(r: &mut Reader) -> Option<Vec<String>> {
    r.flag(KUBELET_SYSTEMD_HARDENING).then(|| {
        let text = r.text(KUBELET_SECURE_ADDRESSES);
        let words: Vec<String> =
            text.split([' ', ',']).filter(|word| !word.is_empty()).map(str::to_owned).collect();
        let is_address = |word: &&String| {
            ["any", "localhost", "link-local", "multicast"].contains(&word.as_str())
                || word.parse::<std::net::IpAddr>().is_ok()
                || word.parse::<ipnet::IpNet>().is_ok()
        };
        for word in words.iter().filter(|word| !is_address(word)) {
            let why = format!("has {word:?}, which is no address");
            r.refuse(KUBELET_SECURE_ADDRESSES, "address-expected", why, "list addresses and CIDRs");
        }
        words
    })
}
