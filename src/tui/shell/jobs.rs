//! Runs one operation at a time in the background, over connections that outlive it.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::engine::{Events, Outcome, Reporter, Retries};
use crate::facts::{Survey, probe};
use crate::ops::{Apply, Connections, Operation, Options, Preview, Session};
use crate::prompt::{Answer, Asked, Prompter};
use crate::ssh::Pool;
use crate::tui::state::{Document, Live, Message, Plan, Surveyed, Task, vip_candidates};

/// How long leaving waits for connections to close.
const CLOSING: Duration = Duration::from_secs(2);

pub struct Jobs {
    connections: Connections,
    questions: mpsc::UnboundedReceiver<Asked>,
    reply: Option<oneshot::Sender<Answer>>,
    running: Option<Running>,
    has_run: bool,
}

struct Running {
    events: Events,
    stop: CancellationToken,
    retries: Retries,
    work: JoinHandle<Option<Box<Surveyed>>>,
    /// Kept until the events before it have been handed over.
    result: Option<Option<Box<Surveyed>>>,
}

impl Jobs {
    pub fn new(options: &Options) -> Self {
        let (prompter, questions) = Prompter::new();
        Self {
            connections: Connections::new(prompter, options),
            questions,
            reply: None,
            running: None,
            has_run: false,
        }
    }

    pub fn pool(&self) -> &Pool {
        &self.connections.pool
    }

    /// Whether any job has set out to change hosts.
    pub fn has_run(&self) -> bool {
        self.has_run
    }

    /// One that nobody listens to.
    pub fn session(&self, document: &Document) -> Session {
        Session {
            workspace: document.workspace().clone(),
            options: document.options.clone(),
            connections: self.connections.clone(),
            reporter: Reporter::unheard(),
            stop: CancellationToken::new(),
            retries: Retries::default(),
        }
    }

    pub fn start(&mut self, task: Task, document: &Document) {
        self.has_run |= task.changes_hosts();
        let (reporter, events) = Reporter::new();
        let session = Session { reporter, ..self.session(document) };
        let (stop, retries) = (session.stop.clone(), session.retries.clone());
        let work = tokio::spawn(perform(task, session));
        self.running = Some(Running { events, stop, retries, work, result: None });
    }

    pub fn retry(&self, host: &str) {
        if let Some(running) = &self.running {
            running.retries.ask(host);
        }
    }

    pub fn stop(&mut self) {
        self.answer(Answer::No);
        if let Some(running) = &self.running {
            running.stop.cancel();
        }
    }

    pub fn answer(&mut self, answer: Answer) {
        if let Some(reply) = self.reply.take() {
            // The asker may have given up meanwhile.
            let _ = reply.send(answer);
        }
    }

    pub fn next_event(&mut self) -> Option<Message> {
        self.running.as_mut()?.events.try_next().map(Message::Event)
    }

    /// Loses nothing when it is dropped unfinished.
    pub async fn next(&mut self) -> Message {
        loop {
            if let Some(event) = self.next_event() {
                return event;
            }
            if let Some(done) = self.running.take_if(|running| running.result.is_some()) {
                self.reply = None;
                return Message::Done(done.result.flatten());
            }
            let stopping = self.running.as_ref().is_some_and(|running| running.stop.is_cancelled());
            let progress = async {
                let Some(running) = &mut self.running else { return std::future::pending().await };
                tokio::select! {
                    Some(event) = running.events.next() => Some(Message::Event(event)),
                    result = &mut running.work => {
                        running.result = Some(result.ok().flatten());
                        None
                    }
                }
            };
            tokio::select! {
                message = progress => if let Some(message) = message { return message },
                Some(asked) = self.questions.recv(), if self.reply.is_none() => {
                    if !stopping {
                        self.reply = Some(asked.reply);
                        return Message::Asked(asked.question);
                    }
                }
            }
        }
    }

    pub async fn close(&mut self) {
        self.stop();
        self.questions.close();
        if let Some(running) = &self.running {
            running.work.abort();
        }
        let _ = tokio::time::timeout(CLOSING, self.connections.close()).await;
    }
}

async fn perform(task: Task, session: Session) -> Option<Box<Surveyed>> {
    let operation = match task {
        Task::Run(operation) => {
            operation.run(&session).await;
            return None;
        }
        Task::Preview(operation) => operation,
        Task::Survey => Operation::Apply(Apply::default()),
    };
    let Preview { outcome, changes, questions, sites, survey, .. } = operation.preview(&session).await;
    let survey = survey?;
    let plan = Plan { questions, ..changes.iter().map(|planned| (&planned.id, &planned.change)).collect() };
    let free_address = session.stop.run_until_cancelled(free_address(&survey, &session)).await.flatten();
    let live = Live { free_address, ..Live::new(survey, jiff::Timestamp::now()) };
    Some(Box::new(Surveyed { live, plan: (outcome == Outcome::Succeeded).then_some(plan), sites }))
}

async fn free_address(survey: &Survey, session: &Session) -> Option<std::net::IpAddr> {
    let candidates = vip_candidates(survey);
    let witness = survey.spec.control_planes().next().filter(|_| !candidates.is_empty())?;
    let taken = probe::occupants(&session.connections.pool.link(witness), &candidates).await.ok()?;
    candidates.into_iter().find(|address| taken.iter().all(|occupant| occupant.address != *address))
}
