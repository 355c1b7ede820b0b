//! Looking at a cluster without the product's help.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::{Lab, Outcome, wait_for};

const ADMIN_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
const IMAGE: &str = "docker.io/library/busybox:latest";

impl Lab {
    /// An install's last act is to move a CoreDNS pod, which takes some seconds more.
    pub fn wait_for_system_pods(&self) {
        wait_for("the system's pods to settle", 60, || {
            let pods = self.kubectl(&["get", "pods", "-n", "kube-system", "--no-headers"]);
            let settled = pods.lines().all(|pod| pod.contains(" 1/1 ") && pod.contains(" Running "));
            if settled { Ok(()) } else { Err(pods) }
        });
    }

    /// Given only `host`, `doctor` must come to find nothing.
    #[track_caller]
    pub fn assert_doctor_finds_nothing(&self, host: &str) {
        wait_for("doctor to find nothing", 60, || {
            let run = self.doctor_from(host);
            if run.findings().is_empty() && run.succeeded() { Ok(()) } else { Err(run.to_string()) }
        });
    }

    /// Runs kubectl on the first running host that has the administrator's kubeconfig.
    #[track_caller]
    pub fn try_kubectl(&self, arguments: &[&str]) -> Outcome {
        let is_control_plane =
            |host: &String| self.run_on(host, &["test", "-e", ADMIN_KUBECONFIG]).succeeded();
        let host = self.hosts().into_iter().find(is_control_plane);
        let kubectl = ["kubectl", "--kubeconfig", ADMIN_KUBECONFIG];
        self.run_on(&host.expect("a control plane is running"), &[&kubectl, arguments].concat())
    }

    /// The trimmed output of a kubectl command that must succeed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).output()
    }

    /// `kubectl get ARGUMENTS -o json`.
    #[track_caller]
    pub fn get(&self, arguments: &[&str]) -> Value {
        let command = [&["get", "-o", "json"], arguments].concat();
        self.try_kubectl(&command).assert_success().json()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) {
        self.on(
            "cp1",
            &format!("kubectl --kubeconfig {ADMIN_KUBECONFIG} create -f - <<'END'\n{object}\nEND"),
        );
    }

    /// Waits until the Ready nodes are exactly these.
    #[track_caller]
    pub fn wait_for_ready_nodes(&self, nodes: &[&str]) {
        let mut expected = nodes.to_vec();
        expected.sort_unstable();
        wait_for(&format!("{nodes:?} to be the Ready nodes"), 120, || {
            let table = self.try_kubectl(&["get", "nodes", "--no-headers"]).result()?;
            let ready = table.lines().filter_map(|row| {
                let mut cells = row.split_whitespace();
                cells.next().filter(|_| cells.next() == Some("Ready"))
            });
            if ready.eq(expected.iter().copied()) { Ok(()) } else { Err(table) }
        });
    }

    /// Starts a pod on `node` that serves its own name over HTTP, and a Service of the same name.
    /// Gives that name. `service_type` is `ClusterIP` or `LoadBalancer`.
    #[track_caller]
    pub fn start_web_service(&self, node: &str, service_type: &str) -> String {
        let name = self.start_pod(node, "hostname >/tmp/index.html; exec httpd -f -h /tmp");
        self.kubectl(&["expose", "pod", &name, "--port=80", "--type", service_type]);
        name
    }

    /// Starts a busybox pod on `node`, whatever its taints, and gives its name once it is Ready.
    #[track_caller]
    pub fn start_pod(&self, node: &str, script: &str) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(1);
        let name = format!("probe-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let placement = json!({"spec": {
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 0,
        }});
        let placement = placement.to_string();
        let pull = "--image-pull-policy=IfNotPresent";
        let run = ["run", &name, "--image", IMAGE, pull, "--overrides", &placement, "--", "sh", "-c", script];
        // A young cluster refuses pods until it has made the default service account.
        wait_for("the pod to be accepted", 60, || self.try_kubectl(&run).result());
        // A connection can still be lost here, if a balancer has yet to give up a dead API server.
        let ready = ["wait", "--for=condition=Ready", "--timeout=0", "pod", &name];
        wait_for("the pod to be Ready", 120, || self.try_kubectl(&ready).result());
        name
    }

    /// Deletes what `start_pod` or `start_web_service` made.
    #[track_caller]
    pub fn delete_probe(&self, name: &str) {
        self.kubectl(&["delete", "pod,service", name, "--ignore-not-found", "--wait=false"]);
    }

    /// A pod on `client` must reach a Service's pod on `server`, by the Service's DNS name.
    #[track_caller]
    pub fn assert_pod_reaches_service(&self, client: &str, server: &str) {
        let service = self.start_web_service(server, "ClusterIP");
        let pod = self.start_pod(client, "exec sleep 600");
        let url = format!("http://{service}.default.svc/");
        let answer = wait_for(&format!("{url} to answer a pod on {client}"), 60, || {
            self.try_kubectl(&["exec", &pod, "--", "wget", "-T", "2", "-qO-", &url]).result()
        });
        assert_eq!(answer, service);
        self.delete_probe(&pod);
        self.delete_probe(&service);
    }

    /// The running hosts that have `address` on an interface.
    pub fn holders_of(&self, address: &str) -> Vec<String> {
        let holds = |host: &String| {
            let shown = self.run_on(host, &["ip", "-o", "address", "show", "to", address]);
            shown.succeeded() && !shown.stdout.is_empty()
        };
        self.hosts().into_iter().filter(holds).collect()
    }

    /// Whether an API server says at `endpoint`, a `HOST:PORT`, that it is ready; asked from the jump host.
    pub fn api_answers(&self, endpoint: &str) -> bool {
        let ask = format!("curl -fsk --max-time 1 https://{endpoint}/readyz");
        self.try_jump(&ask).succeeded()
    }

    /// The kubeconfig that each host has for the cluster as a whole, and the cluster's own, name `HOST:PORT`.
    #[track_caller]
    pub fn assert_uses_endpoint(&self, hosts: &[&str], endpoint: &str) {
        let server = format!("server: https://{endpoint}");
        for host in hosts {
            let file = "$(ls /etc/kubernetes/{admin,kubelet}.conf 2>/dev/null | sed -n 1p)";
            assert_eq!(self.on(host, &format!("grep -o 'server: .*' {file}")), server, "{host}");
        }
        for [space, name] in [["kube-system", "kube-proxy"], ["kube-public", "cluster-info"]] {
            let data = self.get(&["-n", space, "configmap", name])["data"].to_string();
            assert!(data.contains(&server), "{data}");
        }
        let stored = self.get(&["-n", "kube-system", "configmap/kubeadm-config"])["data"].to_string();
        assert!(stored.contains(&format!("controlPlaneEndpoint: {endpoint}")), "{stored}");
    }

    /// "NAME PID" of each of the cluster's long-lived processes on a host; a restart changes it.
    #[track_caller]
    pub fn cluster_processes(&self, host: &str) -> Vec<String> {
        let names = "containerd|kubelet|etcd|kube-.*|coredns|haproxy|keepalived";
        let list = format!("ps -e -o comm=,pid= | awk '$1 ~ /^({names})$/ {{ print $1, $2 }}' | sort");
        self.on(host, &list).lines().map(String::from).collect()
    }
}
