//! Seeded nonsense: keys, pastes, clicks, events and sizes in any order.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::scenes::SCENES;
use super::*;
use crate::prompt::Question;
use crate::tui::keys::TABLE;

const TEXTS: [&str; 8] = [
    "192.0.2.30-33",
    "日本語 👩‍👩‍👧 é",
    "\x1b[2J\u{202e}x",
    "a=b",
    "{{ x",
    "\n: - [\r\n",
    "255.255.255.255",
    "0.0.0.0/0",
];

/// `KEELWRIGHT_TEST_ROUNDS` makes it longer.
#[test]
fn random_keys_and_sizes_never_cause_a_panic() {
    let rounds: u8 = std::env::var("KEELWRIGHT_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let keys: Vec<&str> =
        TABLE.iter().flat_map(|binding| binding.keys).copied().chain(["backspace", "."]).collect();
    for (round, (index, (name, scene))) in
        (0..rounds).flat_map(|round| SCENES.iter().enumerate().map(move |scene| (round, scene)))
    {
        println!("round {round} from {name}");
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[round, index as u8].repeat(16));
        let mut below = |end: usize| random.next_u32() as usize % end;
        let mut wizard = scene();
        for _ in 0..60 {
            let text = TEXTS[below(TEXTS.len())];
            match below(40) {
                0..3 => wizard.paste(text),
                3..6 => {
                    wizard.mouse(MouseEventKind::Down(MouseButton::Left), below(90) as u16, below(26) as u16)
                }
                6 => wizard.mouse(MouseEventKind::ScrollDown, 9, 9),
                7 => wizard
                    .wait(below(5000) as i64)
                    .step(text, "join", Status::Running)
                    .log("w2", &text.repeat(40)),
                8 => wizard.fail("w1", text, Failure::new(text.repeat(30))),
                9 => wizard.send(Message::Asked(Question::Confirm {
                    title: text.repeat(9),
                    details: vec![text.into(); 50],
                })),
                10 => wizard.surveyed(Plan::default(), |_| String::new()),
                _ => wizard.press(keys[below(keys.len())]),
            };
            let (columns, rows) =
                if below(8) == 0 { (below(200), below(60)) } else { (60 + below(30), 16 + below(10)) };
            let screen = wizard.draw(columns as u16, rows as u16);
            assert!(!screen.contains(['\x1b', '\r', '\u{202e}']), "{screen}");
        }
    }
}
