//! The inventory that `adopt` works on.

use std::path::Path;

use super::drive::drive;
use super::progress::Style;
use super::{Exit, open};
use crate::finding::Finding;
use crate::inventory::{self, Sources, Workspace};
use crate::ops::{self, Options};
use crate::spec::Host;

/// `given` itself, unless its hosts have no roles. Then it is a new one in this directory, or the one that an earlier
/// run has written here.
pub async fn inventory(
    given: Workspace,
    sources: Sources,
    options: &Options,
    complain: &impl Fn(&[Finding], Option<&Workspace>),
) -> Result<Workspace, Exit> {
    let members =
        |workspace: &Workspace| ops::review(workspace, options).spec.map(|it| it.hosts).unwrap_or_default();
    let seeds: Vec<String> =
        given.inventory().iter().flat_map(|it| it.group_hosts("ungrouped")).map(str::to_owned).collect();
    if seeds.is_empty() || !members(&given).is_empty() {
        return Ok(given);
    }
    let fail = |findings: &[Finding]| {
        complain(findings, None);
        Exit::Failed
    };
    if let Some(path) = inventory::discover(Path::new(".")) {
        let held = open::workspace_of(Sources { inventories: vec![path.clone()], ..sources }, complain)?;
        let is_seed =
            |host: &Host| seeds.iter().any(|seed| [&host.name, &host.access.address].contains(&seed));
        if members(&held).iter().any(is_seed) {
            return Ok(held);
        }
        let message =
            format!("{} is in the way of a new inventory, and does not list the host", path.display());
        return Err(fail(&[
            Finding::error("adopt-inventory-exists", message).fix("run this in an empty directory")
        ]));
    }
    let new = Workspace::new_with(".", &sources).map_err(|finding| fail(&[finding]))?;
    let discover = |session| async move { ops::discover_hosts(&session, new).await };
    drive(&given, options.clone(), Style::Quiet, false, discover).await?.map_err(|findings| fail(&findings))
}
