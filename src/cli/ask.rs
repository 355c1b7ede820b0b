//! Answers questions on the terminal, or from `--yes`.

use std::io::IsTerminal;

use super::out;
use crate::prompt::{Answer, Question};
use crate::secret::Secret;
use crate::text;

/// Blocks until the operator has answered.
pub fn answer(question: &Question, yes: bool) -> Answer {
    let (title, details, word) = match question {
        Question::Confirm { .. } | Question::Typed { .. } if yes => return Answer::Yes,
        _ if !std::io::stdin().is_terminal() => return Answer::Nobody,
        Question::Secret { title, why } => {
            out::print_error(&why.lines().map(|line| text::safe(line) + "\n").collect::<String>());
            return secret(title).map_or(Answer::Nobody, Answer::Secret);
        }
        Question::Confirm { title, details } => (title.as_str(), details, None),
        Question::HostKeys { details } => ("Trust these host keys?", details, None),
        Question::Typed { title, details, word } | Question::Attest { title, details, word, .. } => {
            (title.as_str(), details, Some(word))
        }
    };
    let details: String = details.iter().map(|line| format!("  {line}\n")).collect();
    let how = word.map_or_else(|| "Go on? [y/N]".to_owned(), |word| format!("Type {word} to go on:"));
    out::print_error(&text::safe(&format!("\n{title}\n{details}{how} ")));
    let mut typed = String::new();
    let agreed = std::io::stdin().read_line(&mut typed).is_ok()
        && word.map_or_else(
            || ["y", "yes"].contains(&typed.trim().to_lowercase().as_str()),
            |word| typed.trim() == word,
        );
    if agreed { Answer::Yes } else { Answer::No }
}

/// Without a terminal, a line of standard input, so that a script can pipe a password in.
pub fn secret(title: &str) -> Option<Secret> {
    if std::io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("{}: ", text::inert(title))).ok().map(Secret::new);
    }
    std::io::stdin().lines().next()?.ok().map(Secret::new)
}
