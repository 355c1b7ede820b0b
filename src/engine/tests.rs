use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio_util::sync::CancellationToken;

use super::*;

fn works(host: &str, name: &'static str) -> Step {
    Step::new(host, "phase", name).run(|_| async { Ok(Done::Changed(String::new())) })
}

async fn statuses(steps: Vec<Step>, stop: &CancellationToken) -> (Vec<Status>, Vec<Event>) {
    let (reporter, mut events) = Reporter::new();
    let summary = run(Graph { steps }, 3, &reporter, stop, &Retries::default()).await;
    (
        summary.statuses.iter().map(|(_, status)| *status).collect(),
        std::iter::from_fn(|| events.try_next()).collect(),
    )
}

#[tokio::test]
async fn a_failure_blocks_its_dependants_by_name_and_nobody_else() {
    let steps = vec![
        Step::new("a", "phase", "one").run(|_| async { Err(Failure::new("broken")) }),
        works("a", "two").needs("one"),
        works("a", "three").needs("two"),
        works("b", "one"),
        works("b", "two").needs("one"),
        works("b", "tidy").after_all("three"),
    ];
    let (got, events) = statuses(steps, &CancellationToken::new()).await;
    use Status::*;
    assert_eq!(got, [Failed, Blocked, Blocked, Changed, Changed, Changed]);
    let names_the_root =
        |e: &&Event| matches!(&e.what, What::Step { message, .. } if message == "blocked by phase/one on a");
    assert_eq!(events.iter().filter(names_the_root).count(), 2);
}

#[tokio::test]
async fn no_more_steps_run_at_once_than_allowed() {
    let (now, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let steps = (0..20).map(|n| {
        let (now, most) = (now.clone(), most.clone());
        Step::new(&n.to_string(), "phase", "work").run(|_| async move {
            most.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            tokio::task::yield_now().await;
            now.fetch_sub(1, Ordering::SeqCst);
            Ok(Done::Already(String::new()))
        })
    });
    statuses(steps.collect(), &CancellationToken::new()).await;
    assert_eq!(most.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn stopping_lets_the_running_step_end_and_starts_no_other() {
    let first = Step::new("a", "phase", "one").run(|progress| async move {
        progress.stop.cancel();
        Ok(Done::Changed(String::new()))
    });
    let (got, _) = statuses(vec![first, works("a", "two").needs("one")], &CancellationToken::new()).await;
    assert_eq!(got, [Status::Changed, Status::Cancelled]);
}

#[tokio::test]
async fn waiting_for_any_one_step_is_over_with_the_first_and_does_not_cut_other_waits_short() {
    let steps = vec![
        works("a", "one"),
        works("b", "one"),
        // Can begin only after `early`, which therefore cannot have waited for it.
        works("c", "one").needs_on("d", "early"),
        works("d", "early").after_any("one"),
        works("d", "late").after_any("one").needs("never"),
        works("d", "never").needs("late"),
        works("d", "alone").after_any("absent"),
    ];
    let (got, _) = statuses(steps, &CancellationToken::new()).await;
    use Status::*;
    assert_eq!(got, [Changed, Changed, Changed, Changed, Cancelled, Cancelled, Changed]);
}

#[tokio::test]
async fn a_cycle_is_never_a_success() {
    let steps = vec![works("a", "one").needs("two"), works("a", "two").needs("one")];
    assert!(
        !run(Graph { steps }, 1, &Reporter::unheard(), &CancellationToken::new(), &Retries::default())
            .await
            .succeeded()
    );
}

#[test]
fn the_journal_holds_each_event_without_secrets_and_survives_a_torn_line() {
    let dir = tempfile::tempdir().unwrap();
    let reporter = Reporter::unheard().with_journal(journal::Journal::create(dir.path(), "apply").unwrap());
    reporter.status(&StepId::new("a", "token", "create"), Status::Changed, "made abcdef.0123456789abcdef");
    let path = journal::list(dir.path()).pop().unwrap();
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + "{\"time\":\"20").unwrap();
    let events = journal::read(&path).unwrap();
    assert!(
        matches!(&events[..], [Event { what: What::Step { message, .. }, .. }] if message == "made [redacted]")
    );
}

#[test]
fn a_journal_of_format_1_opens_whole() {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journal-format-1.jsonl");
    let stored = std::fs::read_to_string(&path).unwrap();
    let again: Vec<serde_json::Value> =
        journal::read(&path).unwrap().iter().map(|event| serde_json::to_value(event).unwrap()).collect();
    let lines: Vec<serde_json::Value> =
        stored.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(again, lines);
}

fn messages(events: &[Event]) -> Vec<&str> {
    let messages = events.iter().filter_map(|event| match &event.what {
        What::Log { message, .. } | What::Step { message, .. } => Some(message.as_str()),
        _ => None,
    });
    messages.collect()
}

#[test]
fn a_flood_that_nobody_reads_is_bounded_and_keeps_its_end_and_every_status() {
    let (reporter, mut events) = Reporter::new();
    let line = "x".repeat(8000);
    for host in 0..8 {
        let id = StepId::new(&host.to_string(), "join", "kubeadm");
        let progress = Progress::new(id.clone(), &reporter, &CancellationToken::new());
        (0..2000).for_each(|_| progress.log(&line));
        progress.log("error: token abcdef.0123456789abcdef has expired");
        reporter.failed(&id, Failure::new("failed"));
    }
    let events: Vec<Event> = std::iter::from_fn(|| events.try_next()).collect();
    let messages = messages(&events);
    assert!(messages.concat().len() < 6 << 20);
    let ends = messages.windows(2).filter(|pair| *pair == ["error: token [redacted] has expired", "failed"]);
    assert_eq!(ends.count(), 8);
    let counted =
        messages.iter().filter_map(|line| line.strip_prefix('[')?.split(' ').next()?.parse::<usize>().ok());
    assert_eq!(counted.sum::<usize>() + messages.iter().filter(|shown| **shown == line).count(), 8 * 2000);
}

#[test]
fn past_a_hosts_share_the_journal_keeps_the_end_of_each_step_and_says_so() {
    let dir = tempfile::tempdir().unwrap();
    let mut journal = journal::Journal::create(dir.path(), "apply").unwrap();
    let id = StepId::new("a", "join", "kubeadm");
    let mut write = |what| journal.write(&Event { time: jiff::Timestamp::now(), what }).unwrap();
    for message in std::iter::repeat_n("x".repeat(8000), 2000).chain(["the cause".to_owned()]) {
        write(What::Log { id: id.clone(), message });
    }
    write(What::Step { id, status: Status::Failed, message: "failed".to_owned(), failure: None });

    let path = journal::list(dir.path()).pop().unwrap();
    assert!(std::fs::metadata(&path).unwrap().len() < 5 << 20);
    let events = journal::read(&path).unwrap();
    let mut said = messages(&events);
    said.retain(|message| !message.starts_with('x'));
    assert_eq!(said, ["[lines left out: the journal keeps 4 MB of a host's log]", "the cause", "failed"]);
}

#[test]
fn a_cycle_and_a_repeated_step_are_refused() {
    let refusal = |steps| Graph { steps }.validate().err();
    assert_eq!(refusal(vec![works("a", "one"), works("b", "one").needs_all("one")]), None);
    let twice = refusal(vec![works("a", "one"), Step::new("a", "other", "one")]);
    assert_eq!(twice.unwrap(), "the plan has other/one on a twice");
    let cycle = refusal(vec![works("a", "one").after_all("two"), works("b", "two").needs_on("a", "one")]);
    assert_eq!(cycle.unwrap(), "the plan has a cycle, which phase/one on a waits for");
}

/// Host `a` fails once. `b` asks for its retry as soon as `a`'s dependants are blocked, and is still running then.
async fn with_a_retry(can_retry: bool) -> Summary {
    let (retries, attempts) = (Retries::default(), Arc::new(AtomicUsize::new(0)));
    let mut flaky = Step::new("a", "phase", "one").run(|_| async move {
        match attempts.fetch_add(1, Ordering::SeqCst) {
            0 => Err(Failure::new("broken")),
            _ => Ok(Done::Changed(String::new())),
        }
    });
    flaky.can_retry = can_retry;
    let operator = retries.clone();
    let steps = vec![
        flaky,
        Step::new("a", "phase", "nothing").needs("one"),
        works("a", "two").needs("nothing"),
        Step::new("b", "phase", "slow").after_all("two").after_all("both").run(|_| async move {
            operator.ask("a");
            Ok(Done::Changed(String::new()))
        }),
        Step::new("c", "phase", "lost").run(|_| async { Err(Failure::new("for good")) }),
        works("d", "both").needs_on("a", "one").needs_on("c", "lost"),
    ];
    run(Graph { steps }, 3, &Reporter::unheard(), &CancellationToken::new(), &retries).await
}

#[tokio::test]
async fn a_retry_frees_what_only_that_host_blocked() {
    use Status::*;
    let seen = |summary: Summary| {
        let failed: String = summary.failures.iter().map(|(id, _)| id.host.as_str()).collect();
        (summary.statuses.iter().map(|(_, status)| *status).collect::<Vec<_>>(), failed)
    };
    assert_eq!(
        seen(with_a_retry(true).await),
        (vec![Changed, AlreadyDone, Changed, Changed, Failed, Blocked], "c".into())
    );
    assert_eq!(
        seen(with_a_retry(false).await),
        (vec![Failed, AlreadyDone, Blocked, Changed, Failed, Blocked], "ac".into())
    );
}
