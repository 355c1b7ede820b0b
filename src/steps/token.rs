//! A short-lived token and certificate key for this run's joins, and their revocation.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Run;
use crate::engine::{Failure, Progress};
use crate::kube::{self, Kube};
use crate::render::kubeadm::{self, Credentials, TOKEN_MARK};
use crate::secret::Secret;
use crate::ssh::script;

/// From its last renewal, and before scaling. It is revoked when the run ends.
const LIFETIME_SECONDS: u64 = 3600;
/// A join that finds the token older renews it, so that each has nearly a whole lifetime.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(5);
const WITH_CERTIFICATES: &str = "with certificates";

/// Renewal keeps the secrets, as a join that is under way has them.
pub struct Token {
    id: String,
    secret: Secret,
    certificate_key: Option<Secret>,
    ca_pem: String,
    /// By the wall clock, which also runs while this machine sleeps.
    stored_at: Timestamp,
}

pub async fn create(run: &Run, with_certificates: bool) -> Result<(), Failure> {
    let mut token = Token::new(with_certificates)?;
    token.store(run).await?;
    *run.token.lock().await = Some(token);
    Ok(())
}

pub fn random<const N: usize>() -> Result<[u8; N], Failure> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Failure::new("this machine gave no random bytes"))?;
    Ok(bytes)
}

/// For a join that is about to begin, however long its host took to get ready.
pub async fn credentials(run: &Run, progress: &Progress) -> Result<Credentials, Failure> {
    let mut token = run.token.lock().await;
    let token = token.as_mut().ok_or_else(|| Failure::new("no token was made for this join"))?;
    if Timestamp::now().duration_since(token.stored_at) > RENEW_AFTER {
        progress.doing("renewing the join token");
        token.store(run).await?;
    }
    Ok(Credentials {
        token: Secret::new(format!("{}.{}", token.id, token.secret.expose())),
        certificate_key: token.certificate_key.clone(),
        ca_pem: token.ca_pem.clone(),
    })
}

impl Token {
    /// It is made here and sent as a Secret, because kubeadm would take or print it in the open.
    fn new(with_certificates: bool) -> Result<Self, Failure> {
        const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
        let letters: String =
            random::<22>()?.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect();
        let key = Secret::new(hex::encode(random::<32>()?));
        Ok(Self {
            id: letters[..6].to_owned(),
            secret: Secret::new(&letters[6..]),
            certificate_key: with_certificates.then_some(key),
            ca_pem: String::new(),
            stored_at: Timestamp::UNIX_EPOCH,
        })
    }

    /// Also where the cluster has deleted it as expired. kubeadm keeps uploaded certificates for two hours.
    async fn store(&mut self, run: &Run) -> Result<(), Failure> {
        let now = Timestamp::now();
        let expires = now + run.spec().timeouts.duration(LIFETIME_SECONDS);
        let purpose = if self.certificate_key.is_some() { WITH_CERTIFICATES } else { "workers" };
        let object = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "bootstrap.kubernetes.io/token",
            "metadata": { "name": format!("bootstrap-token-{}", self.id), "namespace": "kube-system" },
            "stringData": {
                "description": format!("{TOKEN_MARK} join {purpose}"),
                "token-id": self.id,
                "token-secret": self.secret.expose(),
                "expiration": expires.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        });
        self.ca_pem = run.kube.script(script!("token.sh").stdin(object.to_string())).await?;
        if let Some(key) = &self.certificate_key {
            let upload = kubeadm::certificate_upload(&cluster_configuration(&run.kube).await?, key);
            run.kube.script(script!("upload_certs.sh").stdin(upload).deadline(120)).await?;
        }
        self.stored_at = now;
        Ok(())
    }
}

pub async fn cluster_configuration(kube: &Kube) -> Result<Value, Failure> {
    let map: Option<Value> = kube.get(&["-n", "kube-system", "configmap/kubeadm-config"]).await?;
    map.and_then(|map| serde_yaml::from_str(map["data"]["ClusterConfiguration"].as_str()?).ok())
        .ok_or_else(|| Failure::new("kube-system has no readable ConfigMap kubeadm-config"))
}

/// Deletes every token of ours, those of a run that died included. Returns how many there were.
pub async fn revoke(kube: &Kube) -> Result<usize, kube::Error> {
    // Names and descriptions only: other people's tokens never leave the host.
    let template = r#"{{range .items}}{{.metadata.name}} {{with .data.description}}{{base64decode .}}{{end}}{{"\n"}}{{end}}"#;
    let selector = "--field-selector=type=bootstrap.kubernetes.io/token";
    let listed = kube
        .kubectl(&["get", "secrets", "-n", "kube-system", selector, "-o=go-template", "--template", template])
        .await?;
    let (doomed, ours) = doomed(&listed);
    if ours > 0 {
        kube.kubectl(
            &[&["delete", "secrets", "-n", "kube-system", "--ignore-not-found", "--wait=false"], &doomed[..]]
                .concat(),
        )
        .await?;
    }
    Ok(ours)
}

/// Ours come last, so that a revocation that is cut short is taken up again.
fn doomed(listed: &str) -> (Vec<&str>, usize) {
    let tokens = || listed.lines().filter_map(|line| line.split_once(' '));
    let ours: Vec<(&str, &str)> =
        tokens().filter(|(_, description)| description.starts_with(TOKEN_MARK)).collect();
    let mut doomed = Vec::new();
    if ours.iter().any(|(_, description)| description.ends_with(WITH_CERTIFICATES)) {
        doomed.push("kubeadm-certs");
        doomed.extend(
            tokens().filter(|(_, description)| description.contains("kubeadm-certs")).map(|(name, _)| name),
        );
    }
    doomed.extend(ours.iter().map(|(name, _)| *name));
    (doomed, ours.len())
}

#[cfg(test)]
mod tests {
    use super::doomed;

    #[test]
    fn only_our_tokens_are_revoked_and_certificates_only_if_we_uploaded_them() {
        let theirs = "t-a autoscaler\nt-b \nt-c Proxy for managing TTL for the kubeadm-certs secret\n";
        assert_eq!(doomed(theirs), (vec![], 0));
        assert_eq!(doomed(&format!("{theirs}t-d keelwright: join workers\n")).0, ["t-d"]);
        assert_eq!(
            doomed(&format!("t-d keelwright: join with certificates\n{theirs}")).0,
            ["kubeadm-certs", "t-c", "t-d"]
        );
    }
}
