//! Makes the certificates that a host cannot make for itself. Keys pass through memory here, and no disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use serde_json::Value;
use time::OffsetDateTime;
use tokio::sync::Mutex;

use crate::engine::Failure;
use crate::facts::health::{Certificate, Examination, Renewer};
use crate::pki::{Authority, Pair};
use crate::render::{File, kubeadm};
use crate::secret::Secret;
use crate::ssh::script;
use crate::steps::files::Delta;
use crate::steps::{Run, Target};

/// Where `certificates.sh` looks for them. It is a tmpfs.
const MADE: &str = "/run/keelwright/certificates";

pub struct Issuers {
    run: Arc<Run>,
    /// kubeadm's configuration for each control plane.
    configs: BTreeMap<String, String>,
    signer: Option<String>,
    /// By the old certificate, so that copies of one stay the same.
    renewed: Mutex<BTreeMap<String, String>>,
}

impl Issuers {
    pub fn new(run: &Arc<Run>, exam: &Examination) -> Self {
        let live_config = run.survey.live().map_or(&Value::Null, |live| &live.config);
        let mut configs = BTreeMap::new();
        for (host, health) in exam.hosts().filter(|(_, health)| health.is_control_plane()) {
            let Some(version) = &health.kubeadm else { continue };
            configs.insert(
                host.to_owned(),
                kubeadm::for_renewal(version, health.manifest("etcd").is_some(), live_config),
            );
        }
        Self {
            run: run.clone(),
            configs,
            signer: exam.signer().map(str::to_owned),
            renewed: Mutex::default(),
        }
    }

    /// With `node_name`, also a certificate for that node's kubelet.
    pub async fn supply(
        &self,
        target: &Target<'_>,
        certificates: &[Certificate],
        node_name: Option<&str>,
    ) -> Result<(), Failure> {
        let mut files =
            Vec::from_iter(self.configs.get(target.name).map(|config| File::new("/kubeadm.yaml", config)));
        for certificate in certificates {
            if let Some(Renewer::Authority { host, pem, key_path }) = &certificate.renewer {
                files.push(File::new(
                    &certificate.path,
                    self.sign_again(&certificate.pem, host, pem, key_path).await?,
                ));
            }
        }
        if let Some((signer, node)) = self.signer.as_ref().zip(node_name) {
            files.push(File::new("/kubelet-client.pem", self.kubelet_client(signer, node).await?).private());
        }
        Delta { write: files, remove: Vec::new() }.stage(target, MADE).await
    }

    async fn sign_again(&self, old: &str, keeper: &str, ca: &str, key_path: &str) -> Result<String, Failure> {
        let mut renewed = self.renewed.lock().await;
        if let Some(new) = renewed.get(old) {
            return Ok(new.clone());
        }
        let key = self.run.target(keeper)?.link.read(key_path).await?.unwrap_or_default();
        let now = OffsetDateTime::now_utc();
        let authority = Authority::load(Pair { cert: ca.to_owned(), key: Secret::new(key) }, now);
        let new = authority.and_then(|authority| authority.renew(old, now)).map_err(|error| {
            Failure::new(format!("etcd's CA on {keeper} cannot renew a certificate: {error}"))
                .id("etcd-ca-unusable")
                .fix(format!("put that CA's own key, unencrypted, at {key_path}"))
        })?;
        renewed.insert(old.to_owned(), new.clone());
        Ok(new)
    }

    /// The certificate and its key, as kubelet keeps them.
    async fn kubelet_client(&self, signer: &str, node: &str) -> Result<String, Failure> {
        let config = self.configs.get(signer).cloned().unwrap_or_default();
        let made = self
            .run
            .target(signer)?
            .ask_for_secret(script!("kubelet_client.sh").args([node, &config]))
            .await?;
        let kubeconfig: Value = serde_yaml::from_str(&made).unwrap_or_default();
        let field = |name: &str| {
            let encoded = Secret::new(kubeconfig["users"][0]["user"][name].as_str()?);
            String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded.expose()).ok()?).ok()
        };
        let (certificate, key) =
            field("client-certificate-data").zip(field("client-key-data")).ok_or_else(|| {
                Failure::new(format!("kubeadm on {signer} made no certificate for the node {node}"))
            })?;
        Ok(certificate + &key)
    }
}
