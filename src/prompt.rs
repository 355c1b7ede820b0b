//! A question that either face can answer.

use tokio::sync::{mpsc, oneshot};

use crate::secret::Secret;

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// Yes or no; `--yes` answers it.
    Confirm { title: String, details: Vec<String> },
    /// Confirmed by typing `word`; `--yes` answers it.
    Typed { title: String, details: Vec<String>, word: String },
    /// Like `Typed`, but about something that only a person can know, so `--yes` does not answer it.
    /// `flag` does.
    Attest { title: String, details: Vec<String>, word: String, flag: &'static str },
    /// Unknown host keys, accepted together. `--accept-host-keys` answers it; `--yes` does not.
    HostKeys { details: Vec<String> },
    /// Read without echo. `why` may be empty.
    Secret { title: String, why: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    Secret(Secret),
    /// There is nobody to ask.
    Nobody,
}

pub struct Asked {
    pub question: Question,
    pub reply: oneshot::Sender<Answer>,
}

/// The asking end. A face holds the receiver and answers one question at a time.
#[derive(Clone, Debug)]
pub struct Prompter(mpsc::UnboundedSender<Asked>);

impl Prompter {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Asked>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub async fn ask(&self, question: Question) -> Answer {
        let (reply, answer) = oneshot::channel();
        if self.0.send(Asked { question, reply }).is_err() {
            return Answer::Nobody;
        }
        answer.await.unwrap_or(Answer::Nobody)
    }
}
