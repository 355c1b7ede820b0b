//! Runs, their questions, and stopping them.

use super::scenes::{cluster, create_question, failed, running, succeeded};
use super::*;
use crate::finding::Finding;
use crate::ops::{Apply, Operation, Remove, Reset};
use crate::prompt::{Answer, Question};
use crate::secret::Secret;
use crate::tui::state::{Program, Task};

#[test]
fn the_first_ctrl_c_stops_and_the_second_leaves() {
    let mut wizard = running();
    wizard.effects();
    assert_eq!(wizard.press("q").shows("under way").effects(), []);
    assert_eq!(wizard.press("ctrl-c").shows("safe point").effects(), [Effect::Stop]);
    assert_eq!(wizard.press("ctrl-c").effects(), [Effect::Quit(130)]);
}

#[test]
fn a_pause_for_the_lock_is_shown_for_as_long_as_it_lasts() {
    let (mut wizard, late) = (running(), || What::Finding(Finding::warning("lock-renewal-late", "")));
    wizard.hides("Paused").emit(late()).shows("Paused until").press("j").shows("Paused until");
    wizard.emit(What::Finding(Finding::note("lock-renewed", ""))).hides("Paused");
    wizard.emit(late()).shows("Paused until").finish(Outcome::Failed, "", &[]).hides("Paused");
}

#[test]
fn r_leads_from_any_step_to_review_and_starts_nothing_on_the_way() {
    for step in ["0", "1", "3", "0 tab"] {
        let mut wizard = cluster();
        wizard.press(step).effects();
        let effects = wizard.press("r").shows("▸ Review").effects();
        assert!(!effects.contains(&Effect::Start(Task::APPLY)), "{step}");
    }
}

#[test]
fn a_retry_can_start_from_the_failed_phase_and_keeps_the_first_error() {
    let mut wizard = failed();
    wizard.effects();
    let task = Task::Run(Operation::Apply(Apply { host: Some("w2".into()), from: Some("join".into()) }));
    assert_eq!(wizard.press("R enter").effects(), [Effect::Start(task)]);
    wizard.started(&["w2"]).fail("w2", "join", Failure::new("port 10250 is in use"));
    wizard.shows("Cause  port 10250").shows("Before w2 cannot reach");
    wizard.finish(Outcome::Failed, "", &[]).send(Message::Done(None));
    assert_eq!(wizard.press("q").effects(), [Effect::Quit(1)]);
}

#[test]
fn reopening_offers_to_resume_and_connects_only_when_told_to() {
    let mut wizard = Wizard::open(Wizard::workspace(""), false, failed().app.run);
    assert_eq!(wizard.shows("w2 cannot reach").effects(), []);
    assert_eq!(wizard.press("enter").effects(), [Effect::Start(Task::APPLY)]);
}

#[test]
fn a_removal_or_a_reset_that_failed_is_retried_and_resumed_as_itself() {
    let remove = Operation::Remove(Remove::new(vec!["w1".into(), "w2".into()]));
    let reset = Operation::Reset(Reset { limit: Some("w1,w2".into()) });
    for (name, operation) in [("remove", remove), ("reset", reset)] {
        let (hosts, again) = (vec!["w1".to_owned(), "w2".to_owned()], [Effect::Start(Task::Run(operation))]);
        for key in ["r", "R"] {
            let mut wizard = Wizard::with("");
            let (operation, cluster, targets) = (name.to_owned(), "prod".to_owned(), hosts.clone());
            wizard.press("7 r").emit(What::Started {
                operation,
                cluster,
                hosts: hosts.clone(),
                phases: Vec::new(),
                targets,
            });
            wizard
                .fail("w1", "wipe", Failure::new("no"))
                .finish(Outcome::Failed, "", &[])
                .send(Message::Done(None))
                .effects();

            let mut reopened = Wizard::open(Wizard::workspace(""), false, wizard.app.run.clone());
            assert_eq!(reopened.shows("Resume it").press("enter").effects(), again);
            assert_eq!(wizard.press(key).effects(), again);
        }
    }
}

#[test]
fn among_500_hosts_a_failure_comes_first_and_the_filter_finds_the_rest() {
    let names: Vec<String> = (1..=500).map(|n| format!("w{n}")).collect();
    let mut wizard = Wizard::with("");
    wizard.press("7 r").started(&names.iter().map(String::as_str).collect::<Vec<_>>());
    names.iter().fold(&mut wizard, |wizard, host| wizard.step(host, "join", Status::Changed));
    wizard.fail("w444", "join", Failure::new("no disk")).shows("▸w444").shows("no disk").shows("1 failed");
    wizard.fail("w222", "join", Failure::new("no route")).shows("▸w444").shows("✖ 2");
    wizard.press("/").write("w499").shows("▸w499").hides("w444");
}

#[test]
fn a_flood_of_log_keeps_only_its_end_and_a_reader_keeps_their_place() {
    let mut wizard = running();
    wizard.press("l").log("cp1", "the needle").press("/").write("NEEDLE").press("enter");
    (0..100)
        .fold(&mut wizard, |wizard, n| wizard.log("cp1", &format!("line {n}")))
        .shows("the needle")
        .hides("line 99");
    wizard.press("f").shows("line 99");
    let long = "x".repeat(10_000);
    (0..3000).fold(&mut wizard, |wizard, _| wizard.log("cp1", &long)).log("cp1", "the end").shows("the end");
    let kept: usize = wizard.app.run.as_ref().unwrap().hosts["cp1"]
        .whole_log
        .lines
        .iter()
        .map(|line| line.text.len())
        .sum();
    assert!(kept <= 2 << 20, "{kept}");
}

#[test]
fn a_password_is_masked_and_goes_only_to_the_job() {
    let mut wizard = Wizard::with("");
    wizard.press("c").effects();
    wizard.send(Message::Asked(Question::Secret { title: "sudo password".into(), why: String::new() }));
    wizard.write("quince 42").shows("•••••••••").hides("quince").press("enter");
    assert_eq!(wizard.effects(), [Effect::Answer(Answer::Secret(Secret::new("quince 42")))]);
}

#[test]
fn neither_typing_nor_a_paste_answers_a_question() {
    let mut wizard = Wizard::with("");
    wizard.press("c 2 enter").effects();
    wizard.send(Message::Asked(Question::HostKeys { details: vec!["192.0.2.11  SHA256:abc".into()] }));
    wizard
        .write("yy")
        .shows("question is waiting")
        .press("enter")
        .shows("SHA256:abc")
        .paste("y")
        .press("enter");
    assert_eq!(wizard.effects(), []);
    assert_eq!(wizard.press("esc").effects(), [Effect::Answer(Answer::No)]);
}

#[test]
fn a_member_is_removed_from_the_cluster_by_a_typed_word_and_then_from_the_inventory() {
    let mut wizard = cluster();
    wizard.effects();
    assert_eq!(
        wizard.press("j j j d enter").effects().pop(),
        Some(Effect::Start(Task::Run(Operation::Remove(Remove::new(vec!["w1".into()])))))
    );
    wizard.send(Message::Asked(Question::Typed {
        title: "Remove w1?".into(),
        details: Vec::new(),
        word: "prod".into(),
    }));
    assert_eq!(wizard.write("pro").press("enter").effects(), []);
    assert_eq!(wizard.write("d").press("enter").effects(), [Effect::Answer(Answer::Yes)]);
    wizard.finish(Outcome::Succeeded, "removed", &[]).send(Message::Done(None)).shows("Save 1 file?");
    assert_eq!(wizard.group("kube_node"), "w2");
}

#[test]
fn a_cell_counts_the_time_that_its_steps_ran_and_not_the_wait_between_them() {
    let mut wizard = Wizard::with("");
    wizard.press("7 r").started(&["cp1"]);
    let (running, done) = (Status::Running, Status::Changed);
    for (step, status, then) in
        [("a", running, 2), ("b", running, 2), ("a", done, 1), ("b", done, 40), ("c", running, 4)]
    {
        let id = StepId::new("cp1", "verify", step);
        wizard.emit(What::Step { id, status, message: String::new(), failure: None }).wait(then);
    }
    wizard.shows(" 9s");
}

#[test]
fn the_screen_needs_a_clock_only_while_something_is_pending() {
    assert!(running().app.is_animated());
    assert!(!failed().app.is_animated() && !Wizard::with("").app.is_animated());
}

#[test]
fn a_failed_host_is_retried_beside_the_others_or_else_after_them() {
    let mut wizard = running();
    wizard.effects();
    assert_eq!(wizard.press("r").shows("under way").effects(), []);
    wizard.fail("w2", "join", Failure::new("port in use")).shows("r to retry w2");
    assert_eq!(
        wizard.press("! r").effects(),
        [Effect::Launch(Program::Shell("w2".into())), Effect::Retry("w2".into())]
    );
    wizard.step("w2", "join", Status::Pending).hides("Cause").hides("is retried when");

    wizard.fail("w2", "join", Failure::new("too far")).shows("Before port in use").press("r").effects();
    wizard.shows("w2 is retried when").finish(Outcome::Failed, "", &[]).send(Message::Done(None));
    assert_eq!(wizard.effects(), [Effect::Start(Task::APPLY)]);
}

#[test]
fn a_retry_from_a_phase_lists_only_the_hosts_own() {
    failed()
        .press("R")
        .shows("prepare    on w2")
        .hides("bootstrap  on")
        .hides("verify     on")
        .shows("join       on all hosts");
}

#[test]
fn the_clock_leaves_out_the_wait_for_an_answer_and_the_end_shows_one_duration() {
    let mut wizard = Wizard::with("");
    wizard.press("7 r").started(&["cp1"]).wait(4).send(Message::Asked(create_question()));
    wizard.wait(600).shows("0:04").press("y").wait(3).finish(Outcome::Succeeded, "it works, 7 s", &[]);
    wizard.shows("Succeeded after 0:07").hides("7 s");
    assert_eq!(succeeded().screen().matches("1:12").count(), 2, "the title, and the log's last line");
}

#[test]
fn harmless_lines_are_hidden_until_asked_for_and_a_long_cause_leaves_room_for_the_next_move() {
    let mut wizard = running();
    wizard.log("cp1", r#"{"level":"warn","msg":"retrying of unary invoker failed"}"#).hides("unary");
    wizard.press("l").hides("unary").shows("1 harmless line hidden").press("a").shows("unary").press("esc");
    let dump = Failure::from(crate::kube::Error::Failed("a dump\\n of text".repeat(300)));
    wizard.fail("w2", "join", dump).shows("Cause  a dump of text").hides("\\n").shows("Next");
    wizard.fail("w2", "join", Failure::new("word ".repeat(900)).fix("do this")).shows("Do this");
}
