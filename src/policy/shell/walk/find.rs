//! The commands that `find` runs.

use super::Walk;
use crate::policy::shell::argument::{Argument, Spread};
use crate::policy::shell::paths::Place;
use crate::policy::shell::programs::Search;

impl Walk {
    pub(super) fn find(&mut self, arguments: &[Argument]) {
        let search = Search::of(arguments);
        if let Some(argument) = search.doubtful {
            self.doubt_about("{} may change what `find` runs", argument.text());
        }
        for action in search.actions {
            let mut command = action.command.to_vec();
            command.iter_mut().for_each(|word| word.fill_in("{}"));
            if action.batches
                && let Some(last) = command.last_mut()
            {
                last.spread = Spread::Anything;
            }
            self.subshell(|walk| {
                if action.moves {
                    walk.scope.place = Place::LOST;
                }
                walk.nested(|walk| drop(walk.run(&command)));
            });
        }
    }
}
