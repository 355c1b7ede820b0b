//! Asks the OIDC issuers from each control plane.

use futures::future::join_all;

use super::{Prober, Subject, unless_blind};
use crate::checks::hosts::Seen;
use crate::checks::hosts::issuers::{self, Issuer};
use crate::facts::probe;
use crate::finding::{self, Finding};

impl Prober<'_> {
    pub(super) async fn issuers(&self) -> Vec<Finding> {
        let (spec, survey) = (self.scope.spec, self.scope.survey);
        let issuers = issuers::of(spec);
        if issuers.is_empty() || survey.live().is_some_and(|live| !live.ours) {
            return Vec::new();
        }
        self.announce(Subject::Issuers, async {
            let mut asking = Vec::new();
            for seen in self.scope.hosts().filter(|seen| seen.host.roles.control_plane) {
                asking.extend(issuers.iter().map(|issuer| self.ask_issuer(seen, issuer)));
            }
            let found = join_all(asking).await;
            let complete = found.iter().all(Option::is_some);
            unless_blind(finding::group(found.into_iter().flatten().flatten().collect()), complete)
        })
        .await
    }

    /// `None` if the host stops answering.
    async fn ask_issuer(&self, seen: Seen<'_>, issuer: &Issuer) -> Option<Option<Finding>> {
        if !seen.facts.commands.contains("curl") {
            let finding = Finding::warning(
                "issuer-untested",
                "the OIDC issuer cannot be tried from a host without curl",
            );
            return Some(Some(finding.fix("install curl").host(seen.name())));
        }
        let link = self.pool.link(seen.host);
        let verdict =
            match issuer.judge_discovery(&probe::ask(&link, &[issuer.question(None)]).await.ok()?.pop()?) {
                Ok(keys) => Issuer::judge_keys(
                    &keys,
                    &probe::ask(&link, &[issuer.question(Some(&keys))]).await.ok()?.pop()?,
                ),
                Err(fault) => Err(fault),
            };
        Some(verdict.err().map(|fault| issuer.finding(self.scope, seen, fault)))
    }
}
