//! Has Helm render a chart on this machine, confined: to find a fault before any change, and to learn its images.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::artifacts::{self, Binary, Cache, Call, Stored};
use crate::finding::Finding;
use crate::kube::items;
use crate::spec::{Arch, Component, Release, Spec};
use crate::text;

pub enum Fault {
    /// Why Helm cannot be asked here.
    CannotRun(String),
    Refused(Box<Finding>),
}

pub struct Renderer<'a> {
    spec: &'a Spec,
    cache: &'a Cache,
    helm: OnceCell<Result<Arc<Binary>, String>>,
}

impl<'a> Renderer<'a> {
    pub fn new(spec: &'a Spec, cache: &'a Cache) -> Self {
        Self { spec, cache, helm: OnceCell::new() }
    }

    async fn load(&self) -> Result<Arc<Binary>, String> {
        Binary::can_run().map_err(|error| error.to_string())?;
        let artifact = artifacts::component(self.spec, Component::Helm, Arch::OWN, false);
        let archive = self.cache.fetch(&artifact, |_, _| {}).await.map_err(|finding| finding.message)?;
        let found = blocking(move || Binary::in_archive(&archive, "helm")).await?;
        found.map(Arc::new).ok_or_else(|| format!("{} holds no helm", artifact.name))
    }

    /// Those that its pods' templates name, and those that the inventory adds.
    pub async fn images(&self, release: &Release, chart: &Stored) -> Result<Vec<String>, Fault> {
        let helm = self.helm.get_or_init(|| self.load()).await.clone().map_err(Fault::CannotRun)?;
        let arguments = [
            "template",
            "--skip-tests",
            "--values=-",
            &format!("--namespace={}", release.namespace),
            &format!("--kube-version={}", self.spec.version),
            &release.name,
        ];
        let input = Value::Object(release.values.map.clone()).to_string();
        let (call, chart) = (Call { arguments: arguments.map(str::to_owned).into(), input }, chart.clone());
        let output = blocking(move || helm.run_on(call, &chart)).await.map_err(Fault::CannotRun)?;
        if !output.ok {
            let said = output.stderr.split_once("Error: ").map_or(&*output.stderr, |(_, said)| said);
            let said: Vec<&str> = said
                .lines()
                .map(str::trim)
                .filter(|it| !it.is_empty() && !it.contains("--debug"))
                .take(6)
                .collect();
            let message = format!("Helm cannot render {release}: {}", text::safe(&said.join(" ")));
            let fix = "correct its values or its chart; if the chart has to see the cluster, add --waive release-invalid";
            return Err(Fault::Refused(Box::new(
                release.blame(Finding::error("release-invalid", message).fix(fix)),
            )));
        }
        let documents = serde_yaml::Deserializer::from_str(&output.stdout);
        let objects: Vec<Value> = documents.map_while(|document| Value::deserialize(document).ok()).collect();
        Ok(objects.iter().flat_map(images_in).chain(release.images.clone()).collect())
    }

    /// For a bundle, which cannot do without them unless the operator lists them.
    pub async fn images_to_bundle(&self, release: &Release, chart: &Stored) -> Result<Vec<String>, Finding> {
        match self.images(release, chart).await {
            Ok(images) => Ok(images),
            Err(_) if !release.images.is_empty() => Ok(release.images.clone()),
            Err(Fault::Refused(finding)) => {
                Err(finding.fix("correct its values or its chart, or list its `images`"))
            }
            Err(Fault::CannotRun(why)) => {
                let message =
                    format!("the images of {release} are not known, as this machine cannot run Helm: {why}");
                Err(release.blame(
                    Finding::error("release-invalid", message)
                        .fix("make the bundle on Linux, or list its `images`"),
                ))
            }
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.to_string())?
        .map_err(|error| error.to_string())
}

/// Those of every list of containers, at any depth.
pub fn images_in(object: &Value) -> Vec<String> {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|key| items(&object[key]));
    let own = containers.filter_map(|container| container["image"].as_str()).map(str::to_owned);
    let parts = object.as_object().into_iter().flat_map(|map| map.values()).chain(items(object));
    own.chain(parts.flat_map(images_in)).collect()
}
