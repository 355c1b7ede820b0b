//! Whether a control plane can use each OIDC issuer. An API server starts with a wrong one, and only refuses its tokens.

use serde_json::Value;

use super::{Scope, Seen};
use crate::facts::probe::{Answer, Curl, Question};
use crate::finding::{Finding, Severity};
use crate::render::{kubeadm, security};
use crate::spec::{Mirror, Setting, Spec, setting};
use crate::text;

pub struct Issuer {
    url: String,
    discovery: String,
    ca: Option<String>,
    ca_file: Option<String>,
    setting: &'static Setting,
}

pub fn of(spec: &Spec) -> Vec<Issuer> {
    let describe = |item: &Value| {
        let text = |key: &str| item["issuer"][key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let url = text("url")?;
        let by_variables = spec.security.oidc.as_ref().filter(|oidc| oidc.issuer == url);
        Some(Issuer {
            discovery: text("discoveryURL")
                .unwrap_or(format!("{}/.well-known/openid-configuration", url.trim_end_matches('/'))),
            ca: text("certificateAuthority"),
            ca_file: by_variables.and_then(|oidc| oidc.ca_file.clone()),
            setting: by_variables
                .map_or(setting::KUBE_APISERVER_AUTHENTICATION_CONFIG_JWT, |_| setting::KUBE_OIDC_URL),
            url,
        })
    };
    security::issuers(&spec.security).iter().filter_map(describe).collect()
}

impl Issuer {
    /// As the API server asks: with no proxy, and with its own CA in the place of the host's.
    pub fn question(&self, url: Option<&str>) -> Question {
        Question::Curl(Box::new(Curl {
            url: url.unwrap_or(&self.discovery).to_owned(),
            headers: Vec::new(),
            mirror: Mirror { ca: Vec::from_iter(self.ca_file.clone()), ..Mirror::default() },
            authorities: None,
            trusted: self.ca.clone(),
            trusts_system: self.ca.is_none() && self.ca_file.is_none(),
            proxy: None,
        }))
    }

    /// The URL of its keys, or what is wrong and how to fix it.
    pub fn judge_discovery(&self, answer: &Answer) -> Result<String, (String, String)> {
        let document = document(&self.discovery, answer)?;
        match (document["issuer"].as_str(), document["jwks_uri"].as_str()) {
            (Some(issuer), Some(keys)) if issuer == self.url => Ok(keys.to_owned()),
            (Some(issuer), Some(_)) => {
                let issuer = text::safe(issuer);
                Err((format!("it calls itself {issuer}"), format!("write it exactly so: {issuer}")))
            }
            _ => Err((
                format!("{} is no discovery document", self.discovery),
                "correct the issuer's URL".to_owned(),
            )),
        }
    }

    pub fn judge_keys(url: &str, answer: &Answer) -> Result<(), (String, String)> {
        let has_keys = document(url, answer)?["keys"].as_array().is_some_and(|keys| !keys.is_empty());
        if has_keys {
            Ok(())
        } else {
            Err((format!("{} lists no key", text::safe(url)), "give the issuer a signing key".to_owned()))
        }
    }

    /// An issuer that is away today holds nothing up, unless this control plane has yet to be given it.
    pub fn finding(&self, scope: &Scope, seen: Seen, (why, fix): (String, String)) -> Finding {
        let has = |path: &str, text: &str| seen.facts.texts.get(path).is_some_and(|held| held.contains(text));
        let files = security::files(scope.spec);
        let is_in_use = files.iter().all(|file| has(&file.path, &file.content))
            && (scope.spec.security.has_authentication_file()
                || has(kubeadm::CLUSTER, &format!(" {}\n", self.url)));
        let is_joining = scope.survey.live().is_some_and(|live| live.in_service())
            && scope.hosts().any(|other| other.is_new_node());
        let severity = if is_in_use || is_joining { Severity::Warning } else { Severity::Error };
        let finding = Finding::new(
            severity,
            "issuer-unusable",
            format!("the issuer {} cannot be used: {why}", self.url),
        );
        let fix = format!("{fix}; for one that this cluster is to run, add --waive issuer-unusable");
        scope.blame(finding.fix(fix).host(seen.name()), &[self.setting])
    }
}

fn document(url: &str, answer: &Answer) -> Result<Value, (String, String)> {
    const REACH: &str = "correct the URL, or let the control planes reach it without a proxy";
    let url = text::safe(url);
    let (why, fix) = match answer {
        Answer::Response(response) if response.status == 200 => {
            return Ok(serde_json::from_slice(&response.body).unwrap_or_default());
        }
        Answer::Response(response) => {
            (format!("{url} answers {}", response.status), "correct the issuer's URL")
        }
        Answer::Untrusted(why) => (
            format!("its certificate is not trusted ({why})"),
            "give its CA in kube_oidc_ca_cert, or as certificateAuthority",
        ),
        Answer::NoSuchName => (format!("the name in {url} does not resolve"), REACH),
        Answer::Failed(why) => (format!("{url}: {why}"), REACH),
        Answer::Refused => (format!("{url} refuses the connection"), REACH),
        _ => (format!("{url} does not answer"), REACH),
    };
    Err((why, fix.to_owned()))
}
