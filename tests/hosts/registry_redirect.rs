//! A registry that serves manifests itself and sends its clients elsewhere for blobs, as registry.k8s.io does.

use serde_json::json;

use crate::faults::check_finds;
use crate::support::{Lab, wait_for};

const FRONT: &str = "10.77.0.1:5080";
const STORE: &str = "blobs.lab.test";

/// Stands before the lab's registry. A file of the name `busy` or `no-etcd` makes it answer so.
const SERVER: &str = r#"
import http.server, os, sys

class Front(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if os.path.exists("busy"):
            self.send_response(429)
            self.send_header("Retry-After", "60")
        elif os.path.exists("no-etcd") and "/etcd/" in self.path:
            self.send_response(404)
        else:
            self.send_response(307)
            host = sys.argv[1] if "/blobs/" in self.path else "10.77.0.1"
            self.send_header("Location", f"http://{host}:5000{self.path}")
        self.send_header("Content-Length", "0")
        self.end_headers()

http.server.ThreadingHTTPServer.request_queue_size = 128
http.server.ThreadingHTTPServer(("10.77.0.1", 5080), Front).serve_forever()
"#;

/// It ends with the lab's jump host.
fn start_front(lab: &Lab) {
    lab.write("front.py", SERVER);
    lab.jump(&format!("setsid --fork python3 front.py {STORE} &>../log/front </dev/null"));
    wait_for("the registry's front", 20, || lab.try_jump("ss -Hltn | grep :5080").result());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_registry_that_redirects_blobs_to_a_blocked_host_is_named_before_any_change() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    // One host asks with curl, and the other with bash alone.
    lab.on("w1", "rm /usr/bin/curl");
    start_front(&lab);
    let mirror = json!({"prefix": "_default", "mirrors": [{"host": format!("http://{FRONT}")}]});
    lab.set_variable("containerd_registries_mirrors", json!([mirror]));
    lab.add_dns_record(STORE, "10.77.0.1");
    check_finds(&lab, &[]);

    lab.jump("touch no-etcd");
    check_finds(&lab, &["error image-unavailable cp1"]).assert_mentions("/etcd:");
    lab.jump("mv no-etcd busy");
    check_finds(&lab, &["warning registry-busy cp1,w1"]).assert_mentions("429");
    lab.jump("rm busy");

    lab.remove_dns_record(STORE);
    check_finds(&lab, &["error registry-unreachable cp1,w1"])
        .assert_mentions(&format!("http://{FRONT} redirects to http://{STORE}:5000"));
}
