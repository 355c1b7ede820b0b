//! A LoadBalancer Service gets an address from the pool, and answers there.

use std::net::IpAddr;
use std::time::Duration;

use semver::Version;
use serde_json::{Value, json};

use crate::addons::WORKLOAD_LABEL;
use crate::engine::{Done, Failure, Progress};
use crate::finding::Finding;
use crate::spec::{MetalLb, Pool, ServiceLb};
use crate::ssh::script;
use crate::steps::test_pod::{self, TEST_LABEL};
use crate::steps::wait::{self, Poll};
use crate::steps::{Run, Target, pods};

const NAME: &str = "keelwright-load-balancer-test";

pub async fn check(run: &Run, progress: &Progress) -> Result<Done, Failure> {
    remove(run).await?;
    let outcome = test(run, progress).await;
    let removed = remove(run).await;
    let done = outcome?;
    removed.map(|()| done)
}

/// By label and in any namespace, so that what a killed run left goes too.
async fn remove(run: &Run) -> Result<(), Failure> {
    let ours = format!("{TEST_LABEL}={NAME}");
    let delete = ["delete", "services,pods,serviceaccounts", "--all-namespaces", "--wait=false", "-l", &ours];
    run.kube.kubectl(&delete).await?;
    run.kube.wait(&["services", "--all-namespaces", "-l", &ours, "--for=delete"], 20).await?;
    Ok(())
}

/// The pool that Services get by default, or else the first.
fn pool(run: &Run) -> Option<&Pool> {
    let pools = run.spec().service_lb.pools();
    let is_default = |pool: &&Pool| match run.spec().service_lb {
        ServiceLb::KubeVip(_) => pool.name == "global",
        _ => pool.auto_assign,
    };
    pools.iter().find(is_default).or(pools.first())
}

/// Returns the namespace too.
fn objects(run: &Run, node: &str) -> (String, Vec<Value>) {
    let (service_lb, pool) = (&run.spec().service_lb, pool(run).map_or("", |pool| &pool.name));
    // kube-vip gives a namespace's addresses to no Service outside it.
    let borrowed = matches!(service_lb, ServiceLb::KubeVip(_)) && pool != "global";
    let namespace = if borrowed { pool.to_owned() } else { test_pod::namespace(run) };
    let [mut space, mut account, mut service, mut pod] = test_pod::objects(run, &namespace, NAME, node);
    if borrowed {
        // Without our label, which would have it swept away with the operator's own objects in it.
        space["metadata"] = json!({ "name": namespace });
    }
    account["metadata"] = pod["metadata"].clone();
    pod["spec"]["serviceAccountName"] = NAME.into();
    service["spec"]["type"] = "LoadBalancer".into();
    if let ServiceLb::MetalLb(MetalLb { version, .. }) = service_lb {
        let domain = if *version < Version::new(0, 14, 9) { "metallb.universe.tf" } else { "metallb.io" };
        service["metadata"]["annotations"] = json!({ format!("{domain}/address-pool"): pool });
    }
    (namespace, vec![space, account, pod, service])
}

async fn test(run: &Run, progress: &Progress) -> Result<Done, Failure> {
    let target = run.target(&run.first)?;
    let (namespace, objects) = objects(run, &target.node.name);
    test_pod::apply(run, progress, &objects).await?;
    pods::ready(run, progress, "the test pod", (&namespace, &format!("{TEST_LABEL}={NAME}")), 1).await?;

    let answered =
        wait::until(run, progress, "a LoadBalancer Service to answer", 90, || look(run, &target, &namespace));
    let address = match answered.await {
        Ok(address) => address,
        Err(failure) if wait::is_time_out(&failure) => {
            let fix = "check that the pool has a free address, and read the logs of the load balancer's pods";
            let events = pods::events(run, NAME).await;
            return Err(wait::advise(failure, fix).id("load-balancer-broken").evidence(events));
        }
        Err(failure) => return Err(failure),
    };
    // On a node, kube-proxy takes the request before it reaches the network. This machine may have no route.
    if answers_here(address, run.spec().timeouts.duration(5)).await {
        return Ok(Done::Already(format!(
            "a LoadBalancer Service got {address}, and answered this machine there"
        )));
    }
    let message =
        format!("a LoadBalancer Service answered at {address} inside the cluster, but not from this machine");
    let fix = "if this machine should reach that address, check routes, BGP sessions and filters on ARP";
    progress.finding(Finding::warning("load-balancer-unreached", message).fix(fix));
    Ok(Done::Already(format!("a LoadBalancer Service got {address}, and answered a node there")))
}

async fn look(run: &Run, target: &Target<'_>, namespace: &str) -> Result<Poll<IpAddr>, Failure> {
    let service: Value = run.kube.get(&["service", "-n", namespace, NAME]).await?.unwrap_or_default();
    let Some(address) =
        service["status"]["loadBalancer"]["ingress"][0]["ip"].as_str().and_then(|ip| ip.parse().ok())
    else {
        let selector = format!("{WORKLOAD_LABEL} in (kube-vip-cloud-provider,controller)");
        for pod in run.kube.list(&["pods", "--all-namespaces", "-l", &selector]).await? {
            pods::examine(run, &pod).await?;
        }
        return Ok(Poll::Not("it has no address".to_owned()));
    };
    // kube-vip publishes an address once it has raised it; MetalLB does so whether or not anybody announces it.
    if matches!(run.spec().service_lb, ServiceLb::MetalLb(_)) {
        let fields = format!("--field-selector=reason=nodeAssigned,involvedObject.name={NAME}");
        if run.kube.list::<Value>(&["events", "-n", namespace, &fields]).await?.is_empty() {
            return Ok(Poll::Not(format!("no speaker announces {address}")));
        }
    }
    let answer = target.link.run(script!("load_balancer.sh").arg(address)).await?;
    Ok(if answer.stdout.trim() == NAME {
        Poll::Ready(address)
    } else {
        Poll::Not(format!("{address} does not answer {}", target.name))
    })
}

async fn answers_here(address: IpAddr, limit: Duration) -> bool {
    let connect = async {
        // An announcement takes a moment to reach the neighbours.
        while tokio::net::TcpStream::connect((address, 80)).await.is_err() {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    };
    tokio::time::timeout(limit, connect).await.is_ok()
}
