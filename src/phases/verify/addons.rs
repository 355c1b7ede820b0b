//! Carries out the test of each add-on that is new or has changed.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::addons::{Check, Task};
use crate::engine::{Done, Failure, Progress, Step};
use crate::kube::{self, Pod, VERIFIED, items};
use crate::phases::addons::{Unverified, step_name};
use crate::phases::{VERIFY, step};
use crate::spec::Part;
use crate::steps::test_pod::{self, TEST_LABEL};
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, pods};
use crate::text;

pub fn plan(run: &Arc<Run>, plan: &mut Plan, unverified: Vec<Unverified>) {
    for addon in unverified.into_iter().filter(|addon| !addon.checks.is_empty()) {
        let step = match addon.part {
            Part::ServiceLb => Step::new(&run.first, VERIFY, "load-balancer")
                .needs(step::ENDPOINT_AFTER_JOIN)
                .after_all(step::ENDPOINT_AFTER_JOIN)
                .after_all(step::SERVICE_LB_POD),
            part => Step::new(&run.first, VERIFY, &format!("{}-test", part.name()))
                .needs(step::NODE_READY)
                .needs(step::NETWORK)
                .after_all(step::NETWORK),
        };
        let run = run.clone();
        plan.add(
            step.needs(step_name(addon.part))
                .run(|progress| async move { test(&run, &progress, &addon).await }),
        );
    }
}

async fn test(run: &Run, progress: &Progress, addon: &Unverified) -> Result<Done, Failure> {
    let mut done = Done::Already(format!("{} passed its test", addon.name));
    for (index, check) in addon.checks.iter().enumerate() {
        let test = Test {
            run,
            progress,
            namespace: test_pod::namespace(run),
            pod: format!("{}-{index}", addon.part.name()),
        };
        let outcome = match check {
            Check::Create(object) => test.create(object.clone()).await,
            Check::Accepts(object) => test.accepts(object).await,
            Check::Becomes(object, condition) => test.becomes(object, condition).await,
            Check::Serves(name) => test.serves(name).await,
            Check::Runs(task) => test.runs(task).await,
            Check::ListsNodes(path) => test.lists_nodes(path).await,
            Check::FreesVolume(claim) => test.frees_volume(claim).await,
            Check::BalancesLoad => super::load_balancer::check(run, progress).await.map(|said| done = said),
        };
        outcome.map_err(|failure| match wait::is_time_out(&failure) {
            true => wait::advise(failure, &advice(addon.part)).id("addon-broken"),
            false if failure.id.as_deref() == Some(FAILED) => failure.fix(advice(addon.part)),
            false => failure,
        })?;
    }
    let (mark, note) = (&addon.mark, format!("{VERIFIED}={}", addon.digest));
    let namespace = format!("--namespace={}", mark.namespace);
    run.kube.kubectl(&["annotate", "--overwrite", &namespace, &mark.kind, &mark.name, &note]).await?;
    Ok(done)
}

const FAILED: &str = "addon-broken";

fn advice(part: Part) -> String {
    format!(
        "read the logs of the workloads that have the label {}={}",
        crate::addons::PART_LABEL,
        part.name()
    )
}

/// One check.
struct Test<'a> {
    run: &'a Run,
    progress: &'a Progress,
    namespace: String,
    /// The name of any pod that it starts.
    pod: String,
}

impl Test<'_> {
    /// The namespace, its account, a Service and a pod.
    fn objects(&self, name: &str) -> Result<[Value; 4], Failure> {
        Ok(test_pod::objects(self.run, &self.namespace, name, &self.run.target(&self.run.first)?.node.name))
    }

    async fn create(&self, mut object: Value) -> Result<(), Failure> {
        let [space, account, ..] = self.objects(&self.pod)?;
        object["metadata"]["namespace"] = self.namespace.as_str().into();
        test_pod::apply(self.run, self.progress, &[space, account, object]).await
    }

    async fn accepts(&self, object: &Value) -> Result<(), Failure> {
        let what = format!("the API to accept a {}", object["kind"].as_str().unwrap_or_default());
        let create = ["create", "--dry-run=server", "--namespace=default", "-f", "-"];
        wait::if_needed(self.run, self.progress, &what, 30, || async {
            polled(self.run.kube.kubectl_with(&create, object.to_string()).await.map(drop))
        })
        .await
    }

    async fn becomes(&self, object: &str, condition: &str) -> Result<(), Failure> {
        wait::until(self.run, self.progress, &format!("{object} to be {condition}"), 120, || async {
            let seen: Value = self.run.kube.get(&["-n", &self.namespace, object]).await?.unwrap_or_default();
            Ok(match items(&seen["status"]["conditions"]).find(|each| each["type"] == condition) {
                Some(found) if found["status"] == "True" => Poll::Ready(()),
                Some(found) => Poll::Not(text::safe(found["message"].as_str().unwrap_or_default())),
                None => Poll::Not("no controller has taken it up".to_owned()),
            })
        })
        .await
    }

    async fn serves(&self, name: &str) -> Result<(), Failure> {
        let mut objects = self.objects(name)?;
        objects[3]["metadata"]["labels"]["app"] = name.into();
        test_pod::apply(self.run, self.progress, &objects).await?;
        let selector = format!("{TEST_LABEL}={name}");
        pods::ready(self.run, self.progress, "the test pod", (&self.namespace, &selector), 1).await.map(drop)
    }

    async fn runs(&self, Task { what, command, claim }: &Task) -> Result<(), Failure> {
        let (run, [.., mut pod]) = (self.run, self.objects(&self.pod)?);
        let spec = &mut pod["spec"];
        let seconds = run.spec().timeouts.seconds(30).to_string();
        spec["containers"][0]["command"] =
            json!(["sh", "-c", include_str!("repeat.sh"), "repeat", seconds, command]);
        spec["restartPolicy"] = "Never".into();
        if let Some(claim) = claim {
            spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
            spec["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
            // Only the scheduler has a volume made.
            let node = json!({"key": "metadata.name", "operator": "In", "values": [spec["nodeName"].take()]});
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": [{"matchFields": [node]}]});
        }
        self.create(pod).await?;
        let object = ["-n", &self.namespace, &format!("pod/{}", self.pod)];
        let ended = wait::until(run, self.progress, what, 180, || async {
            let pod: Pod = run.kube.get(&object).await?.unwrap_or_default();
            match (pod.status.phase.as_str(), pod.status.container_statuses.first()) {
                ("Succeeded", _) => Ok(Poll::Ready(())),
                ("Failed", Some(container)) => {
                    let said = text::tail(&pods::log(run, &pod, container).await, 5);
                    let cause =
                        format!("waited in vain for {what}: {}", said.last().map_or("", String::as_str));
                    Err(Failure::new(cause).id(FAILED).evidence(said))
                }
                _ => pods::examine(run, &pod).await.map(Poll::Stage),
            }
        });
        match (ended.await, claim) {
            (Err(failure), Some(claim)) if wait::is_time_out(&failure) => {
                Err(failure.evidence(pods::events(run, claim).await))
            }
            (ended, _) => ended,
        }
    }

    async fn lists_nodes(&self, path: &str) -> Result<(), Failure> {
        let kube = &self.run.kube;
        wait::until(self.run, self.progress, &format!("every node in {path}"), 180, || async {
            // Not `kubectl get`, whose retries would take a silent add-on for a silent API.
            let listed = match kube.impatient().kubectl(&["get", "--raw", path]).await {
                Ok(listed) => serde_json::from_str::<Value>(&listed).unwrap_or_default(),
                Err(error) => return Ok(Poll::Not(text::tail(&error.to_string(), 1).concat())),
            };
            let mut absent = kube.nodes().await?;
            absent.retain(|node| {
                node.is_ready() && !items(&listed["items"]).any(|it| it["metadata"]["name"] == node.name())
            });
            Ok(match absent.is_empty() {
                true => Poll::Ready(()),
                false => Poll::Stage(format!("it lacks {}", text::list(absent.iter().map(kube::Node::name)))),
            })
        })
        .await
    }

    async fn frees_volume(&self, claim: &str) -> Result<(), Failure> {
        let kube = &self.run.kube;
        let volume = kube
            .kubectl(&["get", "-n", &self.namespace, "pvc", claim, "-o=jsonpath={.spec.volumeName}"])
            .await?;
        Ok(kube
            .patch(&["pv", volume.trim()], &json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}))
            .await?)
    }
}

fn polled(result: Result<(), kube::Error>) -> Result<Poll<()>, Failure> {
    match result {
        Ok(()) => Ok(Poll::Ready(())),
        Err(kube::Error::Failed(said)) => Ok(Poll::Not(text::tail(&said, 1).concat())),
        Err(error) => Err(error.into()),
    }
}
