//! A short-lived token and certificate key for this run's joins, and their revocation.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Plan, Run, TOKEN, step};
use crate::engine::{Done, Failure, Step};
use crate::kube::{self, Kube};
use crate::render::kubeadm::{self, Credentials, TOKEN_MARK};
use crate::secret::Secret;
use crate::ssh::script;

/// Long enough for the slowest worker to pull its images; revoked when the run ends.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const WITH_CERTIFICATES: &str = "with certificates";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let joiners: Vec<_> = run.new_nodes().filter(|target| target.name != run.first).collect();
    if joiners.is_empty() {
        return;
    }
    let planes = joiners.iter().any(|target| target.node.roles.control_plane);
    let what = if planes { "a join token and a certificate key" } else { "a join token" };
    let step = Step::new(&run.first, TOKEN, step::TOKEN).needs(step::INIT).needs(step::HAND_OVER);
    let run = run.clone();
    plan.add(step.change(format!("create {what}, and revoke at the end")).run(move |_| async move {
        let credentials = create(&run, planes).await?;
        run.credentials.get_or_init(|| credentials);
        Ok(Done::Changed(format!("created {what}")))
    }));
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], Failure> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| Failure::new("this machine gave no random bytes"))?;
    Ok(bytes)
}

/// The token is made here and sent as a Secret, because kubeadm would take or print it in the open.
async fn create(run: &Run, planes: bool) -> Result<Credentials, Failure> {
    const ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
    let letters: String =
        random::<22>()?.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect();
    let (id, secret) = (&letters[..6], Secret::new(&letters[6..]));
    let object = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "bootstrap.kubernetes.io/token",
        "metadata": { "name": format!("bootstrap-token-{id}"), "namespace": "kube-system" },
        "stringData": {
            "description": format!("{TOKEN_MARK} join {}", if planes { WITH_CERTIFICATES } else { "workers" }),
            "token-id": id,
            "token-secret": secret.expose(),
            "expiration": (Timestamp::now() + LIFETIME).strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        },
    });
    let ca_pem = run.kube.script(script!("token.sh").stdin(object.to_string())).await?;
    let mut certificate_key = None;
    if planes {
        let key = Secret::new(hex::encode(random::<32>()?));
        let upload = kubeadm::certificate_upload(&cluster_configuration(&run.kube).await?, &key);
        run.kube.script(script!("upload_certs.sh").stdin(upload).deadline(120)).await?;
        certificate_key = Some(key);
    }
    Ok(Credentials { token: Secret::new(format!("{id}.{}", secret.expose())), certificate_key, ca_pem })
}

pub(super) async fn cluster_configuration(kube: &Kube) -> Result<Value, Failure> {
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
