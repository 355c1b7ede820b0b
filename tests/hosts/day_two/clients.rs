//! A client of the API and one of a Service, which tell for how long each was away.

use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::{Lab, wait_until};

const NODE_PORT: u16 = 30080;

/// Two replicas with a disruption budget. Each serves on for a moment once it is told to end, as any pod must
/// that is to lose no request.
pub fn deploy_web(lab: &Lab) {
    let (labels, selector) = (json!({"app": "web"}), json!({"matchLabels": {"app": "web"}}));
    let container = json!({
        "name": "web",
        "image": "docker.io/library/busybox:latest",
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", "hostname >/tmp/index.html; exec httpd -f -h /tmp"],
        "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 5},
        "lifecycle": {"preStop": {"sleep": {"seconds": 2}}},
    });
    let pod = json!({"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 2, "containers": [container]}});
    let objects = [
        ("apps/v1", "Deployment", json!({"replicas": 2, "selector": selector, "template": pod})),
        (
            "v1",
            "Service",
            json!({"type": "NodePort", "selector": labels, "ports": [{"port": 80, "nodePort": NODE_PORT}]}),
        ),
        ("policy/v1", "PodDisruptionBudget", json!({"minAvailable": 1, "selector": selector})),
    ];
    for (api, kind, spec) in objects {
        lab.create(&json!({"apiVersion": api, "kind": kind, "metadata": {"name": "web"}, "spec": spec}));
    }
    lab.kubectl(&["rollout", "status", "deployment/web", "--timeout=120s"]);
}

pub struct Client {
    process: Child,
    answers: NamedTempFile,
}

impl Client {
    /// It reads an object, so etcd has to answer too.
    pub fn of_api(lab: &Lab, endpoint: &str) -> Self {
        let login = "sed -n 's/.*client-.*-data: //p' /etc/kubernetes/admin.conf | while read -r it; do base64 -d <<<$it; done";
        lab.write("admin.pem", &lab.on("cp1", login));
        let url = format!("https://{endpoint}/api/v1/namespaces/default");
        Self::start(lab, &[url], &["--insecure", "--cert", "admin.pem", "--max-time", "2"])
    }

    /// Of [`deploy_web`]'s Service, through every node.
    pub fn of_web(lab: &Lab) -> Self {
        let urls: Vec<String> =
            lab.hosts().iter().map(|host| format!("http://{}:{NODE_PORT}/", lab.address(host))).collect();
        Self::start(lab, &urls, &["--max-time", "0.5"])
    }

    fn start(lab: &Lab, urls: &[String], options: &[&str]) -> Self {
        let mut command = lab.script();
        command
            .args(["jump", "bash", "-c", include_str!("client.sh"), "client", &urls.join(" ")])
            .args(options);
        let answers = NamedTempFile::new().unwrap();
        let process =
            command.current_dir(lab.path(".")).stdin(Stdio::piped()).stdout(answers.reopen().unwrap());
        let client = Self { process: process.spawn().unwrap(), answers };
        wait_until("the client to have an answer", 60, || !client.times().is_empty());
        client
    }

    /// The time at which each call ended, and why it failed, if it did.
    fn calls(&self) -> Vec<(f64, String)> {
        let lines = std::fs::read_to_string(self.answers.path()).unwrap();
        let calls = lines.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
        calls.map(|(time, why)| (time.replace(',', ".").parse().unwrap(), why.to_owned())).collect()
    }

    fn times(&self) -> Vec<f64> {
        self.calls().into_iter().filter(|(_, why)| why.is_empty()).map(|(time, _)| time).collect()
    }

    /// Ends the client, and gives the longest time from one answer to the next, or to now.
    pub fn longest_outage(mut self) -> Outage {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        self.process.wait().unwrap();
        let times = [self.times(), vec![now]].concat();
        let gaps = times.windows(2).map(|pair| (pair[0], pair[1]));
        let (began, ended) = gaps.max_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0))).unwrap();
        let failed = self.calls().into_iter().filter(|(time, _)| began < *time && *time < ended);
        Outage {
            length: Duration::from_secs_f64((ended - began).max(0.0)),
            began: Timestamp::from_millisecond((began * 1000.0) as i64).unwrap(),
            failures: failed.map(|(time, why)| format!("after {:.1} s, {why}", time - began)).collect(),
        }
    }
}

pub struct Outage {
    pub length: Duration,
    pub began: Timestamp,
    pub failures: Vec<String>,
}
