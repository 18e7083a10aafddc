//! Every run is asked for exactly once, and acts for whoever asked.

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::Coverage;

impl KnownRun {
    pub(super) fn new(authority: Authority, opening: String) -> Self {
        Self {
            authority,
            kin: None,
            tells_of: Vec::new(),
            opening,
            command: None,
            is_ending: false,
            tray: Tray::default(),
            looked: 0,
            closing: None,
            ending: None,
            taken_in: 0,
            cancelled: false,
            damaged: false,
            parked: false,
            shown_starts: Vec::new(),
            hands_over: false,
            grounds: Vec::new(),
            must_stop: false,
            pace: Pace::default(),
            replies: 0,
            was_cut_off: false,
            hands: Hands::default(),
            purse: Purse::default(),
            circles: Circles::default(),
            story: Story::default(),
            parks: 0,
            tally: Tally::default(),
            crashes: (0, 0),
        }
    }
}

impl Checker {
    pub(super) fn born(&mut self, seen: &Seen, run: &Run, coverage: &mut Coverage) {
        let opening = seen.changes.iter().find_map(|change| match change {
            Change::Message { run: of, message: Message::Opening { text, .. }, .. }
                if *of == run.id =>
            {
                Some(text.clone())
            }
            _ => None,
        });
        let opening = opening.unwrap();
        let mut known = match (seen.author, run.notice()) {
            (Author::Session { id, said: Some(said), .. }, None) => {
                self.chronicles.entry(*id).or_default().heard += 1;
                self.persons_turn(*id, said, run, opening)
            }
            (Author::Command(typed), None) => KnownRun {
                command: Some(typed.command.clone()),
                ..self.persons_turn(typed.session, &typed.said, run, opening)
            },
            (Author::Session { said: None, .. }, Some(notice)) => {
                self.notice_turn(notice.children[0], opening)
            }
            (Author::Run { id, at, .. }, None) => self.child(*id, run, opening, at, coverage),
            _ => panic!("a run that nobody asked for"),
        };
        assert_eq!(run.authority, known.authority, "promise 1: a run has another's authority");
        let is_closed = self.chronicles.entry(run.session()).or_default().is_closed;
        assert!(!is_closed || known.kin.is_some(), "a closed session opens a turn");
        coverage.count(run.state());
        known.purse.payers.push(run.id);
        known.story.hear(&known.opening);
        self.runs.insert(run.id, known);
        if run.turn().is_some_and(|turn| turn.floor.is_some()) {
            self.got_floor(run.id);
        }
        if let Author::Command(typed) = seen.author {
            self.obeyed(seen, typed, run, coverage);
        }
    }

    fn persons_turn(
        &mut self,
        session: SessionId,
        said: &Said,
        run: &Run,
        opening: String,
    ) -> KnownRun {
        assert!(
            self.messages.insert(said.claim.unwrap().key),
            "promise 3: one message began two turns"
        );
        let (requester, unattended) = (said.by.clone(), said.unattended);
        KnownRun::new(
            Authority { session, requester, unattended, ..run.authority.clone() },
            opening,
        )
    }
}
