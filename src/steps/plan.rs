//! What planning gives.

use super::{Run, Target};
use crate::artifacts::Artifact;
use crate::engine::{Graph, Step};
use crate::finding::Finding;

#[derive(Default)]
pub struct Plan {
    pub graph: Graph,
    pub findings: Vec<Finding>,
    /// Each file that a step will need, with the first host to need it. All are fetched before any change.
    pub downloads: Vec<(String, Artifact)>,
    /// Those of them that the jump host expects to push compressed. That is done then too, so that no step waits for it.
    pub to_compress: Vec<Artifact>,
}

impl Plan {
    pub fn add(&mut self, step: Step) {
        self.graph.add(step);
    }

    /// Adds a step that brings an existing member in line with the inventory. A join changes nothing
    /// else, so during one the difference is only reported.
    pub fn add_for_member(&mut self, run: &Run, step: Step) {
        if !run.is_scale_out() || step.changes.is_empty() {
            return self.add(step);
        }
        self.findings.extend(step.changes.iter().map(|change| {
            Finding::warning(
                "drift-deferred",
                format!("left for later, as hosts are joining: {}", change.summary),
            )
            .fix("run apply again once the new hosts have joined")
            .host(&step.id.host)
        }));
    }

    /// As [`Self::add_for_member`], unless the step's host is joining.
    pub fn add_for_host(&mut self, run: &Run, target: &Target, step: Step) {
        if run.survey.belongs(target.host) { self.add_for_member(run, step) } else { self.add(step) }
    }

    pub fn download(&mut self, host: &str, artifact: &Artifact) {
        if !self.downloads.iter().any(|(_, known)| known.url == artifact.url) {
            self.downloads.push((host.to_owned(), artifact.clone()));
        }
    }
}
