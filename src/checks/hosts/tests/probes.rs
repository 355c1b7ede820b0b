use super::super::paths::{self, Path, Verdict};
use super::super::{endpoint, registries};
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

    fn sources_with_curl(self, curl: bool) -> Vec<registries::Source> {
        let world = self.with("cp1", |facts| {
            facts.commands.retain(|command| command != "curl");
            facts.commands.extend(curl.then(|| "curl".to_owned()));
        });
        world.judged(|scope| registries::sources(scope, scope.host("cp1").unwrap(), "busybox:1.36"))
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
    assert_eq!(findings[0].edits, [crate::edit::Edit::set("keelwright_write_hosts_file", true)]);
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

#[test]
fn images_are_asked_for_where_containerd_would_ask() {
    let variables = "https_proxy: http://bob:p%40ss@proxy.example.com:3128\nadditional_no_proxy: .corp.example\n\
        containerd_registries_mirrors:\n- prefix: docker.io\n  mirrors:\n\
        \x20 - {host: 'http://192.0.2.5:5000/v2/hub', override_path: true}\n  - {host: 'https://cache.corp.example'}";
    let sources = World::new(1, 0, variables).sources_with_curl(false);
    let [plain, direct, tunnelled] = &sources.iter().map(|source| &source.question).collect::<Vec<_>>()[..]
    else {
        panic!("{sources:#?}")
    };
    assert!(matches!(plain, Question::Http { port: 5000, request, .. }
        if request.starts_with("HEAD /v2/hub/library/busybox/manifests/1.36?ns=docker.io ")));
    assert_eq!(**direct, Question::Tls("cache.corp.example".into(), 443));
    assert!(matches!(tunnelled, Question::Http { port: 3128, request, .. }
        if request.starts_with("CONNECT registry-1.docker.io:443 ") && request.contains("Basic Ym9iOnBAc3M=")));
    assert!(sources[0].serves(&Answer::Status(401)) && !sources[2].serves(&Answer::Status(401)));
    assert!(!sources[2].shown.contains("bob"));
}

#[test]
fn a_mirror_on_the_nodes_own_subnet_is_asked_without_the_proxy_and_with_its_own_login() {
    let variables = "https_proxy: http://proxy.example.com:3128\n\
        containerd_registries: {docker.io: ['https://192.0.2.5:5443', 'https://ann:s%40fe+1@far.example.com']}\n\
        containerd_registry_auth: [{registry: '192.0.2.5:5443', username: bob, password: sloe}]";
    let describe = |source: &registries::Source| {
        let Question::Manifest(asked) = &source.question else { panic!("{source:#?}") };
        let login = asked.login.as_ref().map(|(user, password)| format!("{user}:{}", password.expose()));
        (asked.proxy.is_some(), login.unwrap_or_default())
    };
    let asked: Vec<_> = World::new(1, 0, variables).sources_with_curl(true).iter().map(describe).collect();
    assert_eq!(asked, [(false, "bob:sloe".into()), (true, "ann:s@fe+1".into()), (true, String::new())]);
}
