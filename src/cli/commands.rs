//! One short function a command.

use std::process::ExitCode;

use clap::CommandFactory;

use super::args::{Arguments, CertsAction, Cluster, Command, Files, Running, Supply};
use super::drive::drive;
use super::progress::Style;
use super::{Exit, findings, open, out, tables};
use crate::engine::{Event, Outcome, What};
use crate::finding::{self, Finding};
use crate::inventory::Workspace;
use crate::ops::{
    self, Adopt, Apply, Backup, Drill, Operation, Reboot, Remove, Renew, Reset, Restore, Upgrade,
};
use crate::phases::reboot::Round;
use crate::phases::verify::kubeconfig::Person;
use crate::render::balancer;
use crate::spec::Arch;

pub async fn run(arguments: Arguments) -> ExitCode {
    let result = match arguments.command {
        None => {
            return wizard(&arguments.cluster, arguments.supply, arguments.theme)
                .await
                .unwrap_or_else(Into::into);
        }
        Some(Command::Check { cluster, supply, offline, json }) => {
            check(&cluster, supply, offline, json).await
        }
        Some(Command::Inventory { files }) => inventory(&files),
        Some(Command::Plan { cluster, supply, network_request: true, .. }) => {
            network_request(&cluster.files, &supply)
        }
        Some(Command::Plan { cluster, supply, diff, json, .. }) => {
            let running = Running { dry_run: true, diff, json, ..Running::default() };
            operate(Operation::Apply(Apply::default()), &cluster, supply, running).await
        }
        Some(Command::Apply { cluster, running, supply, from }) => {
            operate(Operation::Apply(Apply { host: None, from }), &cluster, supply, running).await
        }
        Some(Command::Remove { hosts, powered_off, drain_timeout, keep_inventory, cluster, running }) => {
            let drain_limit = std::time::Duration::from_secs(drain_timeout.into());
            let remove = Remove { hosts, powered_off, drain_limit, edit_inventory: !keep_inventory };
            operate(Operation::Remove(remove), &cluster, Supply::default(), running).await
        }
        Some(Command::Reset { cluster, running }) => {
            operate(Operation::Reset(Reset::default()), &cluster, Supply::default(), running).await
        }
        Some(Command::Upgrade { turns, supply, cluster, running }) => {
            operate(Operation::Upgrade(Upgrade { pace: turns.into() }), &cluster, supply, running).await
        }
        Some(Command::Certs { action: None, cluster, json }) => certificates(&cluster, json).await,
        Some(Command::Certs { action: Some(CertsAction::Renew { cluster, running }), .. }) => {
            operate(Operation::Renew(Renew), &cluster, Supply::default(), running).await
        }
        Some(Command::Reboot { if_needed, run, turns, cluster, running }) => {
            let round = Round { if_needed, command: run, pace: turns.into() };
            operate(
                Operation::Reboot(Reboot { limit: cluster.limit.clone(), round }),
                &cluster,
                Supply::default(),
                running,
            )
            .await
        }
        Some(Command::Backup { output, recipient, passphrase_file, cluster, running }) => {
            match super::backup::encryption(&recipient, passphrase_file.as_deref(), running.dry_run) {
                Ok(encryption) => {
                    operate(
                        Operation::Backup(Backup { output, encryption }),
                        &cluster,
                        Supply::default(),
                        running,
                    )
                    .await
                }
                Err(exit) => Err(exit),
            }
        }
        Some(Command::Restore { source, verify_only, supply, cluster, running }) => {
            match super::backup::source(source) {
                Ok(source) if verify_only => {
                    operate(Operation::Drill(Drill(source)), &cluster, supply, running).await
                }
                Ok(source) => operate(Operation::Restore(Restore(source)), &cluster, supply, running).await,
                Err(exit) => Err(exit),
            }
        }
        Some(Command::Adopt { output, recipient, passphrase_file, cluster, running }) => {
            let is_given = passphrase_file.is_some() || !recipient.is_empty();
            match is_given
                .then(|| super::backup::encryption(&recipient, passphrase_file.as_deref(), false))
                .transpose()
            {
                Ok(encryption) => adopt(Adopt { output, encryption }, &cluster, running).await,
                Err(exit) => Err(exit),
            }
        }
        Some(Command::Status { cluster, json }) => status(&cluster, json).await,
        Some(Command::Doctor { cluster, json }) => doctor(&cluster, json).await,
        Some(Command::Kubeconfig { user_name, group, ttl, cluster }) => {
            kubeconfig(&cluster, user_name.map(|name| Person { name, groups: group, seconds: ttl })).await
        }
        Some(Command::Explain { file, json }) => super::explain::run(file.as_deref(), json),
        Some(Command::Report { cluster, output }) => super::report::run(&cluster, &output).await,
        Some(Command::Bundle { output, arch, static_containerd, upgrade_from, waive, files }) => {
            let architectures =
                Arch::ALL.into_iter().filter(|each| arch.iter().any(|name| name == each.name())).collect();
            super::bundle::run(
                &files,
                waive,
                ops::Order { architectures, static_containerd, upgrade_from },
                output,
            )
            .await
        }
        Some(Command::HaproxyConfig { files }) => haproxy_config(&files),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "keelwright", &mut script);
            out::print(&String::from_utf8_lossy(&script));
            Ok(Exit::Fine)
        }
        Some(Command::Man) => {
            out::write(|out| clap_mangen::Man::new(Arguments::command()).render(out));
            Ok(Exit::Fine)
        }
    };
    let (Ok(exit) | Err(exit)) = result;
    exit.into()
}

async fn wizard(cluster: &Cluster, supply: Supply, theme: Option<String>) -> Result<ExitCode, Exit> {
    Ok(crate::tui::run(open::sources(&cluster.files)?, supplied(cluster, supply)?, theme).await)
}

fn supplied(cluster: &Cluster, supply: Supply) -> Result<ops::Options, Exit> {
    Ok(ops::Options { bundle: supply.bundle, ..open::options(cluster)? })
}

/// Shows findings in the form that was asked for.
fn reporter(json: bool) -> impl Fn(&[Finding], Option<&Workspace>) {
    move |found, workspace| if json { findings::print_json(found) } else { findings::print(found, workspace) }
}

async fn check(cluster: &Cluster, supply: Supply, offline: bool, json: bool) -> Result<Exit, Exit> {
    let (workspace, options) = (open::workspace(&cluster.files, reporter(json))?, supplied(cluster, supply)?);
    if offline {
        let found = ops::review(&workspace, &options).findings;
        reporter(json)(&found, Some(&workspace));
        if !json {
            out::print(&format!("{}\n", ops::tally(&found).message));
        }
        return Ok(if finding::any_error(&found) { Exit::Failed } else { Exit::Fine });
    }
    let style = if json { Style::Quiet } else { Style::Findings };
    let checked =
        drive(&workspace, options, style, false, |session| async move { ops::check(&session).await }).await?;
    if json {
        findings::print_json(&checked.findings);
    }
    Ok(checked.outcome.into())
}

fn inventory(files: &Files) -> Result<Exit, Exit> {
    let workspace = open::workspace(files, findings::complain)?;
    let inventory = workspace.inventory().or(Err(Exit::Usage))?;
    findings::complain(inventory.warnings(), Some(&workspace));
    out::print_json(&inventory.list_json());
    Ok(Exit::Fine)
}

/// An operation that changes hosts.
async fn operate(
    operation: Operation,
    cluster: &Cluster,
    supply: Supply,
    running: Running,
) -> Result<Exit, Exit> {
    let workspace = open::workspace(&cluster.files, complaint(&running))?;
    carry_out(operation, &workspace, supplied(cluster, supply)?, running).await
}

/// Shows why the files cannot be read, in the form that the run's output has.
fn complaint(running: &Running) -> impl Fn(&[Finding], Option<&Workspace>) + use<> {
    let (is_preview, json) = (running.dry_run, running.json);
    move |found, files| if is_preview { reporter(json)(found, files) } else { unparsed(found, files, json) }
}

async fn adopt(adopt: Adopt, cluster: &Cluster, running: Running) -> Result<Exit, Exit> {
    let (sources, complain) = (open::sources(&cluster.files)?, complaint(&running));
    let given = open::workspace_of(sources.clone(), &complain)?;
    let options = open::options(cluster)?;
    let workspace = super::adopt::inventory(given, sources, &options, &complain).await?;
    carry_out(Operation::Adopt(adopt), &workspace, options, running).await
}

async fn carry_out(
    operation: Operation,
    workspace: &Workspace,
    options: ops::Options,
    running: Running,
) -> Result<Exit, Exit> {
    let options = ops::Options { overwrite_edits: running.overwrite_edits, ..options };
    if running.dry_run {
        return preview(operation, workspace, options, running).await;
    }
    let style = match (running.json, running.verbose) {
        (true, _) => Style::Json,
        (_, true) => Style::StepsAndLogs,
        _ => Style::Steps,
    };
    let work = |session| async move { operation.run(&session).await };
    drive(workspace, options, style, running.yes, work).await.map(Into::into)
}

async fn preview(
    operation: Operation,
    workspace: &Workspace,
    options: ops::Options,
    Running { json, diff, .. }: Running,
) -> Result<Exit, Exit> {
    let work = |session| async move { operation.preview(&session).await };
    let planned = drive(workspace, options, Style::Quiet, false, work).await?;
    if json {
        out::print_json(
            &serde_json::json!({ "findings": findings::redacted(&planned.findings), "changes": planned.changes }),
        );
    } else {
        findings::print(&planned.findings, Some(workspace));
        match planned.outcome {
            Outcome::Succeeded => out::print(&tables::plan(&planned.changes, diff)),
            _ => out::print(&format!("no plan: {}\n", ops::tally(&planned.findings).message)),
        }
    }
    Ok(planned.outcome.into())
}

/// With `--json`, even a run that cannot begin prints events.
fn unparsed(found: &[Finding], workspace: Option<&Workspace>, json: bool) {
    if !json {
        return findings::print(found, workspace);
    }
    let message = "the inventory cannot be read".to_owned();
    let last = What::Finished { status: Outcome::Failed, message, next: Vec::new() };
    for what in findings::redacted(found).into_iter().map(What::Finding).chain([last]) {
        out::print(&format!("{}\n", serde_json::json!(Event { time: jiff::Timestamp::now(), what })));
    }
}

async fn status(cluster: &Cluster, json: bool) -> Result<Exit, Exit> {
    let (workspace, options) = (open::workspace(&cluster.files, reporter(json))?, open::options(cluster)?);
    let (outcome, report) =
        drive(&workspace, options, Style::Quiet, false, |session| async move { ops::status(&session).await })
            .await?;
    if json {
        out::print_json(&ops::Report { findings: findings::redacted(&report.findings), ..report });
    } else {
        out::print(&tables::status(&report));
        findings::print(&report.findings, Some(&workspace));
    }
    Ok(outcome.into())
}

async fn doctor(cluster: &Cluster, json: bool) -> Result<Exit, Exit> {
    let (workspace, options) = (open::workspace(&cluster.files, reporter(json))?, open::options(cluster)?);
    let (outcome, found) =
        drive(&workspace, options, Style::Quiet, false, |session| async move { ops::doctor(&session).await })
            .await?;
    if outcome != Outcome::Interrupted {
        reporter(json)(&found, Some(&workspace));
        if !json {
            out::print(&format!("{}\n", ops::tally(&found).message));
        }
    }
    Ok(outcome.into())
}

async fn certificates(cluster: &Cluster, json: bool) -> Result<Exit, Exit> {
    let (workspace, options) = (open::workspace(&cluster.files, reporter(json))?, open::options(cluster)?);
    let list = |session| async move { ops::certificates(&session).await };
    let (outcome, all, found) = drive(&workspace, options, Style::Quiet, false, list).await?;
    if json {
        out::print_json(&serde_json::json!({ "certificates": all, "findings": findings::redacted(&found) }));
    } else {
        out::print(&tables::certificates(&all, jiff::Timestamp::now()));
        findings::print(&found, Some(&workspace));
    }
    Ok(outcome.into())
}

async fn kubeconfig(cluster: &Cluster, person: Option<Person>) -> Result<Exit, Exit> {
    let (workspace, options) =
        (open::workspace(&cluster.files, findings::complain)?, open::options(cluster)?);
    match drive(&workspace, options, Style::Quiet, false, |session| async move {
        ops::kubeconfig(&session, person.as_ref()).await
    })
    .await?
    {
        Ok(text) => out::print(&text),
        Err((outcome, found)) => {
            findings::complain(&found, Some(&workspace));
            return Err(outcome.into());
        }
    }
    Ok(Exit::Fine)
}

fn network_request(files: &Files, supply: &Supply) -> Result<Exit, Exit> {
    let workspace = open::workspace(files, findings::complain)?;
    let review = ops::review(&workspace, &ops::Options::default());
    let spec = review.spec.ok_or(Exit::Usage)?;
    // A default would stand in for each value that was refused.
    if !spec.refused.is_empty() || spec.hosts.is_empty() {
        findings::complain(&review.findings, Some(&workspace));
        return Err(Exit::Failed);
    }
    out::print(&ops::network_request(&spec, supply.bundle.is_some() || spec.supply.bundle.is_some()));
    Ok(Exit::Fine)
}

/// From the files alone, as the load balancer has to exist before the hosts are ready.
fn haproxy_config(files: &Files) -> Result<Exit, Exit> {
    let workspace = open::workspace(files, findings::complain)?;
    let review = ops::review(&workspace, &ops::Options::default());
    let mut errors: Vec<Finding> = review.findings.into_iter().filter(Finding::is_error).collect();
    let spec = review.spec.ok_or(Exit::Usage)?;
    let mut servers = Vec::new();
    for host in spec.control_planes() {
        match host.access_ip.or(host.ip).or(host.access.address.parse().ok()) {
            Some(address) => servers.push(address),
            None => errors.push(
                Finding::error("address-unknown", "the files give this control plane no address")
                    .fix("set its `ip`")
                    .host(&host.name)
                    .at(host.place.clone()),
            ),
        }
    }
    if !errors.is_empty() {
        findings::complain(&finding::group(errors), Some(&workspace));
        return Err(Exit::Failed);
    }
    out::print(&balancer::haproxy_config(&spec, &servers, &[format!(":{}", spec.endpoint.port)]));
    Ok(Exit::Fine)
}
