//! Runs Helm on a control plane, detached, and undoes what fails.

use super::Wanted;
use super::stored::labels;
use super::watch::Watch;
use crate::artifacts::{self, Piece};
use crate::engine::{Failure, Progress};
use crate::phases::prepare::binaries;
use crate::spec::{Component, Release};
use crate::ssh::{Input, JobKind, Output, Script, script};
use crate::steps::{Run, Target};
use crate::{kube, text};

/// `helm.sh` has the same directory. The operator's own helm is neither used nor replaced.
const TOOLS: &str = "/usr/local/lib/keelwright/helm";

async fn supplied<'a>(run: &'a Run, progress: &Progress) -> Result<Target<'a>, Failure> {
    let target = run.target(&run.first)?;
    let artifact = artifacts::component(run.spec(), Component::Helm, target.node.arch, false);
    binaries::stage(run, &target, progress, (&artifact, Component::Helm), TOOLS).await?;
    Ok(target)
}

fn script(verb: &str) -> Script {
    script!("helm.sh").using(kube::SHELL).arg(verb)
}

async fn helm(
    target: &Target<'_>,
    progress: &Progress,
    namespace: &str,
    words: &[&str],
) -> Result<Output, Failure> {
    let command = script("run").arg(namespace).args(words).words();
    Ok(target.link.job(JobKind::Helm, &command, &|line| progress.log(line)).await?)
}

/// Helm 4 would otherwise refuse to change a field that somebody has edited by hand. Helm 3 overwrites it.
fn overwriting(run: &Run) -> &'static [&'static str] {
    if run.spec().helm.version.major >= 4 { &["--server-side=true", "--force-conflicts"] } else { &[] }
}

fn complaint(output: &Output) -> String {
    let said = output.stdout.rsplit_once("Error: ").map_or(&*output.stdout, |(_, said)| said);
    let words = said.split_whitespace().chain(output.stderr.split_whitespace()).take(80);
    text::safe(&Vec::from_iter(words).join(" "))
}

pub async fn install(run: &Run, progress: &Progress, wanted: &Wanted, waits: bool) -> Result<(), Failure> {
    let Wanted { release, installed, .. } = wanted;
    let chart = wanted
        .chart
        .clone()
        .ok_or_else(|| Failure::new(format!("the chart of {release} was not fetched")))?;
    let (target, labels) = (supplied(run, progress).await?, labels(wanted.owner, release, &chart));
    // A Helm that was cut off leaves this, and refuses to go on. No Helm of ours runs now.
    if let Some(cut_off) =
        installed.as_ref().filter(|it| it.status.starts_with("pending-") && it.owner.is_some())
    {
        run.kube
            .kubectl(&["delete", "--ignore-not-found", "-n", &release.namespace, &cut_off.secret()])
            .await?;
    }
    let values = serde_json::Value::Object(release.values.map.clone());
    target
        .upload(progress, "the chart", script("receive").arg(values), Input::new(vec![Piece::Stored(chart)]))
        .await?;

    let timeout = format!("--timeout={}s", run.spec().timeouts.seconds(release.timeout_seconds));
    let mut words =
        vec!["upgrade", &release.name, "chart.tgz", "--values=values.json", "--labels", &labels, &timeout];
    words.extend(["--install", "--create-namespace", "--reset-values"]);
    words.extend(overwriting(run));
    words.extend(["--wait", "--wait-for-jobs"].iter().filter(|_| waits));
    let watch = Watch::before(run, release).await?;
    progress.doing(format!("helm upgrade --install {}", release.name));
    let running = helm(&target, progress, &release.namespace, &words);
    tokio::pin!(running);
    let failure = tokio::select! {
        output = &mut running => match output? {
            output if output.ok() => return Ok(()),
            output => watch.explain(complaint(&output)).await,
        },
        stuck = watch.until_stuck(progress), if waits => {
            target.ask(script("stop")).await?;
            // It may have succeeded in the last moment.
            if running.await?.ok() {
                return Ok(());
            }
            stuck
        }
    };
    let outcome = undo(run, progress, wanted, &timeout).await;
    Err(Failure { cause: format!("{release} failed, and {outcome}: {}", failure.cause), ..failure })
}

/// Gives what became of the release.
async fn undo(
    run: &Run,
    progress: &Progress,
    Wanted { release, installed, .. }: &Wanted,
    timeout: &str,
) -> String {
    let Release { name, namespace, .. } = release;
    let undone = async {
        let target = run.target(&run.first)?;
        let now = super::installed(run).await?.into_iter().find(|it| it.is(release));
        let (words, outcome) = match (installed, now) {
            (_, None) => return Ok("nothing of it was installed".to_owned()),
            (Some(before), Some(now)) if before.revision == now.revision && now.status == before.status => {
                return Ok("is unchanged".to_owned());
            }
            (None, _) => (vec!["uninstall".to_owned(), name.clone()], "was uninstalled".to_owned()),
            (Some(before), _) => match before.good_revision {
                Some(good) => (
                    vec!["rollback".into(), name.clone(), good.to_string()],
                    format!("was rolled back to revision {good}"),
                ),
                // It was there before this run, and may hold data.
                None => return Ok("has no revision that worked to return to".to_owned()),
            },
        };
        progress.doing(format!("helm {}", words.join(" ")));
        let mut words: Vec<&str> = words.iter().map(String::as_str).chain(["--wait", timeout]).collect();
        words.extend(overwriting(run).iter().filter(|_| installed.is_some()));
        let output = helm(&target, progress, namespace, &words).await?;
        if output.ok() { Ok(outcome) } else { Err(Failure::new(complaint(&output))) }
    };
    undone.await.unwrap_or_else(|failure: Failure| format!("could not be rolled back ({})", failure.cause))
}

pub async fn uninstall(run: &Run, progress: &Progress, name: &str, namespace: &str) -> Result<(), Failure> {
    let timeout = format!("--timeout={}s", run.spec().timeouts.seconds(Release::TIMEOUT_SECONDS));
    let target = supplied(run, progress).await?;
    let output =
        helm(&target, progress, namespace, &["uninstall", name, "--ignore-not-found", "--wait", &timeout])
            .await?;
    if output.ok() {
        return Ok(());
    }
    let failure =
        Failure::new(format!("release {namespace}/{name} cannot be uninstalled: {}", complaint(&output)));
    Err(failure.id("release-failed").fix("look for objects of it that wait for a finalizer"))
}
