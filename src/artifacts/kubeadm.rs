//! Asks kubeadm which images it would use.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::bundle::KubeadmTags;
use super::{Cache, ImageName, component};
use crate::finding::Finding;
use crate::spec::{Arch, Component, Spec};
use crate::text;

/// Runs the release's own kubeadm on this machine, after its digest has been checked.
pub async fn kubeadm_tags(spec: &Spec, cache: &Cache) -> Result<KubeadmTags, Finding> {
    let artifact = component(spec, Component::Kubeadm, Arch::OWN, false);
    let program = cache.fetch(&artifact, |_, _| {}).await?.path;
    let listed = list(&program, spec).await.map_err(|error| error.to_string());
    listed.and_then(|listed| tags(&listed).ok_or(format!("it printed {listed:?}"))).map_err(|why| {
        Finding::error("bundle-images-unknown", format!("{} did not list its images: {why}", artifact.name))
            .fix("make the bundle on Linux, with XDG_CACHE_HOME on a file system that is not mounted noexec")
    })
}

async fn list(program: &Path, spec: &Spec) -> std::io::Result<String> {
    const API: &str = "kubeadm.k8s.io/v1beta4";
    let cluster = json!({
        "apiVersion": API,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{}", spec.version),
    });
    // Without these, kubeadm examines this machine's routes and runtimes.
    let init = json!({
        "apiVersion": API,
        "kind": "InitConfiguration",
        "localAPIEndpoint": { "advertiseAddress": "192.0.2.1" },
        "nodeRegistration": { "name": "unused", "criSocket": "unix:///unused" },
    });
    let mut config = tempfile::NamedTempFile::new()?;
    write!(config, "---\n{cluster}\n---\n{init}\n")?;
    std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755))?;
    let mut command = tokio::process::Command::new(program);
    command.args(["config", "images", "list", "--config"]).arg(config.path()).kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(60), command.output()).await??;
    if !output.status.success() {
        return Err(std::io::Error::other(text::tail(&String::from_utf8_lossy(&output.stderr), 2).join(" ")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn tags(listed: &str) -> Option<KubeadmTags> {
    let tag = |name: &str| {
        let mut images = listed.lines().map(ImageName::parse);
        images.find(|image| image.repository.rsplit('/').next() == Some(name)).map(|image| image.reference)
    };
    Some(KubeadmTags { etcd: tag("etcd")?, coredns: tag("coredns")?, pause: tag("pause")? })
}
