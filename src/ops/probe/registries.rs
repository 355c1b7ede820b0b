//! Tries each image's sources in containerd's order, so that upstream is not contacted while a mirror serves.

use super::{Prober, Subject, few_at_once, unless_blind};
use crate::checks::hosts::Seen;
use crate::checks::hosts::registries::{self, Source};
use crate::facts::probe::{self, Answer, Question};
use crate::finding::Finding;

struct Pull {
    image: String,
    sources: Vec<Source>,
    tried: Vec<(Source, Answer)>,
}

impl Pull {
    fn next_source(&self) -> Option<&Source> {
        let is_served = self.tried.last().is_some_and(|(source, answer)| source.serves(answer));
        self.sources.get(self.tried.len()).filter(|_| !is_served)
    }
}

impl Prober<'_> {
    pub(super) async fn registries(&self) -> Vec<Finding> {
        let wanted = self.scope.hosts().map(|seen| (seen, registries::images(self.scope, seen)));
        let pulling: Vec<_> = wanted
            .filter(|(_, images)| !images.is_empty())
            .map(|(seen, images)| self.pull(seen, images))
            .collect();
        if pulling.is_empty() {
            return Vec::new();
        }
        self.announce(Subject::Registries, async {
            let found = few_at_once(pulling).await;
            let complete = found.iter().all(Option::is_some);
            unless_blind(self.scope.weigh(found.into_iter().flatten().flatten().collect()), complete)
        })
        .await
    }

    async fn pull(&self, seen: Seen<'_>, images: Vec<String>) -> Option<Vec<Finding>> {
        let start = |image: String| Pull {
            sources: registries::sources(self.scope, seen, &image),
            image,
            tried: Vec::new(),
        };
        let mut pulls: Vec<Pull> = images.into_iter().map(start).collect();
        loop {
            let mut questions: Vec<Question> =
                pulls.iter().filter_map(|pull| Some(pull.next_source()?.question.clone())).collect();
            questions.dedup();
            if questions.is_empty() {
                return Some(
                    pulls
                        .iter()
                        .filter_map(|pull| registries::judge(self.scope, seen, &pull.image, &pull.tried))
                        .collect(),
                );
            }
            let answers = probe::ask(&self.pool.link(seen.host), &questions).await.ok()?;
            for pull in &mut pulls {
                if let Some(source) = pull.next_source().cloned() {
                    let answer =
                        answers.get(questions.iter().position(|question| *question == source.question)?)?;
                    pull.tried.push((source, answer.clone()));
                }
            }
        }
    }
}
