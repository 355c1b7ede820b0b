//! Runs an operation while printing its events, answering its questions and heeding signals.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::progress::{Printer, Style};
use super::{Exit, ask, out};
use crate::engine::Reporter;
use crate::inventory::Workspace;
use crate::ops::{Connections, Options, Session};
use crate::prompt::Prompter;

/// The first Ctrl-C stops at a safe point; the second leaves at once.
pub async fn drive<T, F>(
    workspace: &Workspace,
    options: Options,
    style: Style,
    yes: bool,
    operation: impl FnOnce(Session) -> F,
) -> Result<T, Exit>
where
    F: Future<Output = T> + Send + 'static,
    T: Send + 'static,
{
    let (prompter, mut questions) = Prompter::new();
    let (reporter, mut events) = Reporter::new();
    let (connections, stop) = (Connections::new(prompter, &options), CancellationToken::new());
    let mut signals = Signals::new();
    // On a task of its own, so that the lock is renewed while a question waits.
    let mut work = tokio::spawn(operation(Session {
        workspace: workspace.clone(),
        options,
        connections: connections.clone(),
        reporter,
        stop: stop.clone(),
        retries: Default::default(),
    }));
    let mut printer = Printer::new(style, workspace);
    let mut ticks = tokio::time::interval(Duration::from_millis(250));
    let result = loop {
        tokio::select! {
            biased;
            () = signals.next() => {
                printer.clear();
                if stop.is_cancelled() {
                    out::print_error("\nleaving at once; long commands carry on, and the next run attaches to them\n");
                    break Err(Exit::Interrupted);
                }
                out::print_error("\nstopping at the next safe point; press Ctrl-C again to leave at once\n");
                stop.cancel();
            }
            Some(event) = events.next() => printer.event(&event),
            Some(asked) = questions.recv() => {
                printer.clear();
                let answering = tokio::task::spawn_blocking(move || drop(asked.reply.send(ask::answer(&asked.question, yes))));
                tokio::select! {
                    _ = answering => {}
                    () = signals.next() => stop.cancel(),
                }
            }
            result = &mut work => break result.map_err(|_| Exit::Failed),
            _ = ticks.tick() => printer.tick(),
        }
    };
    while let Some(event) = events.try_next() {
        printer.event(&event);
    }
    printer.clear();
    work.abort();
    drop(
        tokio::time::timeout(Duration::from_secs(if result.is_ok() { 3 } else { 1 }), connections.close())
            .await,
    );
    result
}

struct Signals(Vec<Signal>);

impl Signals {
    fn new() -> Self {
        // Not the hang-up: under nohup it must stay ignored, and otherwise nobody is left to watch.
        Self(
            [SignalKind::interrupt(), SignalKind::terminate()]
                .into_iter()
                .filter_map(|kind| signal(kind).ok())
                .collect(),
        )
    }

    async fn next(&mut self) {
        std::future::poll_fn(|context| {
            let any = self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if any { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
    }
}
