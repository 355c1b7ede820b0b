//! The wizard without its shell: keys and events go in, screens and effects come out.

mod cluster;
mod editing;
mod forms;
mod guided;
mod hosts;
mod random;
mod running;
mod scenes;
mod speed;

use std::path::Path;

use crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use jiff::{SignedDuration, Timestamp};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use unicode_width::UnicodeWidthStr;

use super::state::{App, Document, Effect, Live, Message, Opened, Plan, Run, Surveyed};
use super::theme::Theme;
use super::update::update;
use super::view;
use crate::engine::{Event, Failure, Outcome, Status, StepId, What};
use crate::facts::{Cluster, HostFacts, Survey};
use crate::inventory::Workspace;
use crate::ops::Options;

const HOSTS: &str = "\
# Rack 4
all:
  hosts:
    cp1: {ansible_host: 192.0.2.11}
    cp2: {ansible_host: 192.0.2.12}
    cp3: {ansible_host: 192.0.2.13}
    w1: {ansible_host: 192.0.2.21, node_labels: {disk: ssd}}
    w2: {ansible_host: 192.0.2.22}
  children:
    kube_control_plane:
      hosts:
        cp1:
        cp2:
        cp3:
    etcd:
      hosts:
        cp1:
        cp2:
        cp3:
    kube_node:
      hosts:
        w1:
        w2:
";
const VARS_FILE: &str = "group_vars/all.yml";
const VARS: &str = "\
ansible_user: ops
cluster_name: prod
dns_domain: cluster.local
kube_version: 1.34.3
keelwright_endpoint_mode: haproxy
loadbalancer_apiserver:
  address: 192.0.2.100  # from the network team
  port: 8443
";

struct Wizard {
    app: App,
    reads_at_once: bool,
}

impl Wizard {
    fn closed() -> Self {
        let now: Timestamp = "2026-01-01T10:00:00Z".parse().unwrap();
        let document = Document::new(Options::default()).unwrap();
        Self { app: App::new(Theme::built_in("dark").unwrap(), document, now), reads_at_once: true }
    }

    fn open(workspace: Workspace, is_new: bool, last_run: Option<Run>) -> Self {
        let mut wizard = Self::closed();
        wizard.send(Message::Opened(Ok(Opened { workspace, is_new, last_run })));
        wizard
    }

    fn guided() -> Self {
        Self::open(Workspace::new_empty("."), true, None)
    }

    /// Three control planes and two workers, with `more` among the variables.
    fn with(more: &str) -> Self {
        Self::open(Self::workspace(more), false, None)
    }

    fn workspace(more: &str) -> Workspace {
        Workspace::from_texts(&[("hosts.yaml", HOSTS), (VARS_FILE, &format!("{VARS}{more}"))])
    }

    /// Also does the background's reading, unless that is being timed.
    fn send(&mut self, message: Message) -> &mut Self {
        update(&mut self.app, message);
        if self.reads_at_once { self.read() } else { self }
    }

    fn read(&mut self) -> &mut Self {
        if let Some(pending) = &self.app.pending {
            drop(pending.draft.read());
            update(&mut self.app, Message::Read);
        }
        self
    }

    /// Keys by their names in the key table, separated by blanks.
    fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            let (modifiers, name) = name
                .strip_prefix("ctrl-")
                .map_or((KeyModifiers::NONE, name), |rest| (KeyModifiers::CONTROL, rest));
            use KeyCode::*;
            let named = [
                Enter,
                Esc,
                Tab,
                BackTab,
                Backspace,
                Delete,
                Up,
                Down,
                Left,
                Right,
                Home,
                End,
                PageUp,
                PageDown,
                F(1),
                F(4),
                Char(' '),
            ];
            let code = named.into_iter().find(|&code| super::keys::name(code.into()) == name);
            self.key(KeyEvent::new(code.unwrap_or_else(|| Char(name.parse().unwrap())), modifiers));
        }
        self
    }

    fn key(&mut self, key: KeyEvent) -> &mut Self {
        self.send(Message::Terminal(event::Event::Key(key)))
    }

    fn write(&mut self, text: &str) -> &mut Self {
        text.chars().fold(self, |wizard, c| wizard.key(KeyCode::Char(c).into()))
    }

    fn paste(&mut self, text: &str) -> &mut Self {
        self.send(Message::Terminal(event::Event::Paste(text.to_owned())))
    }

    fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Self {
        self.send(Message::Terminal(event::Event::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        })))
    }

    fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        let found =
            screen.lines().zip(0..).find_map(|(line, y)| Some((line[..line.find(text)?].width() as u16, y)));
        let (column, row) = found.unwrap_or_else(|| panic!("no {text} in\n{screen}"));
        self.mouse(MouseEventKind::Down(MouseButton::Left), column, row)
    }

    fn draw(&self, columns: u16, rows: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
        terminal.draw(|frame| view::draw(&self.app, frame)).unwrap();
        let lines = terminal.backend().buffer().content.chunks(usize::from(columns).max(1));
        lines
            .map(|cells| {
                cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
            })
            .collect()
    }

    fn screen(&self) -> String {
        self.draw(80, 24)
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "no {text:?} in\n{}", self.screen());
        self
    }

    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "{text:?} in\n{}", self.screen());
        self
    }

    fn file(&self, path: &str) -> String {
        self.app.document.workspace().text(Path::new(path)).unwrap().to_owned()
    }

    fn group(&self, group: &str) -> String {
        self.app.document.inventory().group_hosts(group).join(" ")
    }

    fn effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.app.effects)
    }

    /// The effects, less the looking that goes on by itself.
    fn actions(&mut self) -> Vec<Effect> {
        self.effects()
            .into_iter()
            .filter(|effect| !matches!(effect, Effect::Probe(_) | Effect::Assess(_)))
            .collect()
    }

    /// Ends a survey in which every host answered, each adding what `facts` gives for its number.
    fn surveyed(&mut self, plan: Plan, facts: impl Fn(usize) -> String) -> &mut Self {
        let spec = self.app.document.spec();
        let of = |(n, host): (usize, &crate::spec::Host)| {
            let address = &host.access.address;
            let common = format!(
                "os_id debian\nos_version 13\nmachine x86_64\ncpus 4\nmemory_kb 8388608\ndisk_free_kb 41943040\n\
                 hostname {}\naddress eth0 {address}/24\ndefault_route dev eth0 src {address}\n",
                host.name
            );
            (host.name.clone(), HostFacts::parse(&(common + &facts(n + 1))))
        };
        let survey = Survey::new(
            spec,
            Cluster::Absent,
            spec.hosts.iter().enumerate().map(of).collect(),
            Default::default(),
        );
        self.saw(Live::new(survey, self.app.now), plan)
    }

    fn saw(&mut self, live: Live, plan: Plan) -> &mut Self {
        self.finish(Outcome::Succeeded, "checked", &[]);
        self.send(Message::Done(Some(Box::new(Surveyed { live, plan: Some(plan), sites: Vec::new() }))))
    }

    /// Opens a setting's own form.
    fn find(&mut self, words: &str) -> &mut Self {
        self.press(":").write(words).press("enter")
    }

    fn connect(&mut self) -> &mut Self {
        self.press("c").surveyed(Plan::default(), |_| String::new())
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        self.app.now += SignedDuration::from_secs(seconds);
        self
    }

    fn emit(&mut self, what: What) -> &mut Self {
        self.send(Message::Event(Event { time: self.app.now, what }))
    }

    fn started(&mut self, hosts: &[&str]) -> &mut Self {
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
        let (hosts, phases) = (owned(hosts), owned(&crate::phases::ORDER[..]));
        self.emit(What::Started {
            operation: "apply".into(),
            cluster: "prod".into(),
            hosts,
            phases,
            targets: Vec::new(),
        })
    }

    fn step(&mut self, host: &str, phase: &str, status: Status) -> &mut Self {
        self.emit(What::Step {
            id: StepId::new(host, phase, phase),
            status,
            message: String::new(),
            failure: None,
        })
    }

    fn log(&mut self, host: &str, line: &str) -> &mut Self {
        self.emit(What::Log { id: StepId::new(host, "join", "join"), message: line.to_owned() })
    }

    fn fail(&mut self, host: &str, phase: &str, failure: Failure) -> &mut Self {
        let (id, message) = (StepId::new(host, phase, phase), failure.cause.clone());
        self.emit(What::Step { id, status: Status::Failed, message, failure: Some(failure) })
    }

    fn finish(&mut self, status: Outcome, message: &str, next: &[&str]) -> &mut Self {
        let next = next.iter().map(|line| (*line).to_owned()).collect();
        self.emit(What::Finished { status, message: message.to_owned(), next })
    }
}
