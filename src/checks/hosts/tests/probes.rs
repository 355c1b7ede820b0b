use super::super::endpoint;
use super::super::paths::{self, Path, Verdict};
use super::*;
use crate::facts::probe::{Answer, Question};

const NAMED: &str = "keelwright_endpoint_mode: kube-vip\nkube_vip_address: 192.0.2.100\n\
    apiserver_loadbalancer_domain_name: api.example.com";

impl World {
    fn blocking(&self, is_blocked: impl Fn(&Path) -> bool) -> Vec<String> {
        self.judged(|scope| {
            let verdict = |path: &Path| {
                if is_blocked(path) { Verdict::Blocked("timed out".into()) } else { Verdict::Open }
            };
            let probed: Vec<_> = paths::plan(scope).into_iter().map(|path| (path, verdict(&path))).collect();
            brief(&paths::judge(scope, &probed))
        })
    }

    fn resolving(&self, resolver: impl Fn(&str) -> Answer) -> Vec<Finding> {
        self.judged(|scope| {
            let on_hosts: Vec<_> = scope.hosts().map(|seen| (seen, resolver(seen.name()))).collect();
            endpoint::judge_names(scope, "api.example.com", &resolver("jump"), &on_hosts)
        })
    }
}

fn at(address: &str) -> Answer {
    Answer::Addresses(vec![address.parse().unwrap()])
}

#[test]
fn each_further_worker_adds_the_same_number_of_probes() {
    let probes = |workers| {
        World::new(3, workers, "kube_network_plugin: flannel").judged(|scope| paths::plan(scope).len())
    };
    assert_eq!(probes(200) - probes(100), 10 * (probes(20) - probes(10)));
    assert_eq!(probes(11) - probes(10), 8);
}

#[test]
fn a_cluster_with_no_new_host_is_not_probed() {
    let world = World::new(1, 1, "").running(&["cp1", "w1"], "192.0.2.11:6443");
    assert_eq!(world.judged(|scope| paths::plan(scope).len()), 0);
}

#[test]
fn a_blocked_path_is_blamed_on_the_end_that_differs() {
    let world = World::new(3, 2, "kube_network_plugin: flannel");
    assert_eq!(world.blocking(|path| path.to.name() == "cp2"), ["error port-blocked cp2"]);
    assert_eq!(world.blocking(|path| path.from.name() == "w2"), ["error port-blocked w2"]);
    assert_eq!(
        world.blocking(|path| [path.from.name(), path.to.name()].contains(&"w1")),
        ["error port-blocked w1"]
    );
    assert_eq!(world.blocking(|path| path.need.port.1 == 2380), ["error port-blocked cp1,cp2,cp3"]);
}

#[test]
fn one_old_control_plane_that_is_cut_off_does_not_block_a_new_worker() {
    let api = HostFacts::parse("listening tcp *:6443 users:((\"kube-apiserver\",pid=9,fd=3))").listening;
    let members = ["cp1", "cp2", "cp3"];
    let world = World::new(3, 1, "").running(&members, "192.0.2.100:6443");
    let world =
        members.iter().fold(world, |world, host| world.with(host, |facts| facts.listening.clone_from(&api)));
    let findings = world.blocking(|path| [path.from.name(), path.to.name()].contains(&"cp2"));
    assert!(
        !findings.is_empty() && findings.iter().all(|finding| finding.starts_with("warning")),
        "{findings:?}"
    );
    assert_eq!(world.blocking(|path| path.need.port.1 == 6443), ["error port-blocked w1"]);
}

#[test]
fn a_name_that_is_in_no_dns_is_one_finding() {
    let findings = World::new(1, 1, NAMED).resolving(|_| Answer::NoSuchName);
    assert_eq!(brief(&findings), ["error endpoint-unresolved cp1,w1"]);
    assert!(findings[0].message.ends_with("on this machine too") && findings[0].place.is_some());
    assert_eq!(
        findings[0].edits,
        [crate::edit::Edit::set(crate::spec::setting::KEELWRIGHT_WRITE_HOSTS_FILE, true)]
    );
}

#[test]
fn a_name_must_lead_to_the_vip() {
    let findings =
        World::new(1, 1, NAMED).resolving(|host| at(if host == "w1" { "192.0.2.11" } else { "192.0.2.100" }));
    assert_eq!(brief(&findings), ["error endpoint-resolves-elsewhere w1"]);
}

#[test]
fn a_name_that_members_have_only_in_their_hosts_files_is_planned_for_the_new_worker() {
    let world = World::new(1, 1, "").running(&["cp1"], "api.example.com:6443");
    let resolver = |host: &str| if host == "w1" { Answer::NoSuchName } else { at("192.0.2.100") };
    assert_eq!(brief(&world.resolving(resolver)), ["error endpoint-unresolved w1"]);

    let world = world.with("cp1", |facts| {
        facts.texts.extend([("/etc/hosts".into(), "192.0.2.100 api.example.com\n".into())])
    });
    assert_eq!(world.resolving(resolver)[0].severity, Severity::Note);
    let question =
        world.judged(|scope| endpoint::question(scope, scope.host("w1").unwrap(), Some(&Answer::NoSuchName)));
    assert_eq!(question, Some(Question::Tls("192.0.2.100".into(), 6443)));
}
