//! An `apply` that is under way, followed event by event.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::Lab;

pub struct Apply {
    process: Child,
    output: std::io::Lines<BufReader<ChildStdout>>,
    pub events: Vec<Value>,
}

impl Apply {
    pub fn start(lab: &Lab) -> Self {
        Self::follow(lab, &["apply", "--yes", "--json"])
    }

    /// Any other command that prints events.
    pub fn follow(lab: &Lab, arguments: &[&str]) -> Self {
        let mut command = lab.product(arguments);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, output, events: Vec::new() }
    }

    /// The event, which may have come already.
    #[track_caller]
    pub fn wait_for_step(&mut self, host: &str, step: &str, status: &str) -> Value {
        let is_it =
            |event: &&Value| event["host"] == host && event["step"] == step && event["status"] == status;
        loop {
            if let Some(event) = self.events.iter().find(is_it) {
                return event.clone();
            }
            assert!(self.read_event(), "expected {step} {status} on {host}:\n{}", self.story());
        }
    }

    /// The next event in which that step says what it is doing, with these words among others.
    #[track_caller]
    pub fn wait_for_progress(&mut self, host: &str, step: &str, words: &str) -> Value {
        loop {
            assert!(self.read_event(), "expected {words:?} from {step} on {host}:\n{}", self.story());
            let event = self.events.last().unwrap();
            let says_it = event["message"].as_str().is_some_and(|message| message.contains(words));
            if event["kind"] == "progress" && event["host"] == host && event["step"] == step && says_it {
                return event.clone();
            }
        }
    }

    pub fn read_event(&mut self) -> bool {
        let event = self.output.next().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        event.map(|event| self.events.push(event)).is_some()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Waits for the answer, as two signals that come together count as one.
    #[track_caller]
    pub fn press_ctrl_c(&mut self, answer: &str) {
        self.signal(Signal::INT);
        let mut said = BufReader::new(self.process.stderr.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().contains(answer)), "expected {answer:?}");
    }

    #[track_caller]
    pub fn assert_ends_with(&mut self, status: i32) {
        while self.read_event() {}
        assert_eq!(self.process.wait().unwrap().code(), Some(status), "{}", self.story());
    }

    pub fn steps_that_were(&self, status: &str) -> Vec<String> {
        let events = self.events.iter().filter(|event| event["kind"] == "step" && event["status"] == status);
        events.map(|event| format!("{} {}", event["host"], event["step"]).replace('"', "")).collect()
    }

    pub fn story(&self) -> String {
        self.events.iter().map(|event| format!("{event}\n")).collect()
    }
}
