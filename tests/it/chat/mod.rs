//! One suite for every chat platform, in each way that it can be connected.

mod answering;
mod hearing;
mod particulars;
mod posting;

use crate::support::Who::*;
use crate::support::*;

macro_rules! conform {
    ($($variant:ident: $protocol:expr),+) => {$(
        mod $variant {
            use super::*;

            conform!(@cases $protocol;
                answering::a_child_parks_through_a_kill_and_only_the_right_click_counts_once,
                answering::a_quorum_is_counted_aloud_and_every_copy_is_redrawn,
                answering::late_and_typed_answers_and_questions_get_true_replies,
                hearing::only_listed_people_who_address_the_bot_are_heard,
                hearing::what_is_said_across_a_cut_line_or_a_restart_is_heard_once,
                hearing::files_come_and_go_while_people_see_that_it_works,
                posting::long_and_awkward_text_fits_and_notifies_nobody,
                posting::posts_keep_their_order_through_an_outage_a_kill_and_a_rate_limit,
                posting::a_closed_channel_is_reported_and_blocks_no_other);
        }
    )+};
    (@cases $protocol:expr; $($file:ident::$case:ident),+) => {$(
        #[test]
        fn $case() {
            $file::$case(FakeChat::start($protocol));
        }
    )+};
}

conform!(
    slack_events: Slack { socket_mode: false },
    slack_socket: Slack { socket_mode: true },
    discord_gateway: Discord { http_interactions: false },
    discord_http: Discord { http_interactions: true },
    mattermost_buttons: Mattermost { has_callback: true },
    mattermost_typed: Mattermost { has_callback: false },
    telegram_polling: Telegram { has_webhook: false },
    telegram_webhook: Telegram { has_webhook: true },
    matrix: Matrix
);

/// The service on one platform, with alice, and olga and omar who are on call.
struct Stage {
    service: Option<Service>,
    chat: FakeChat,
    model: FakeModel,
    home: Home,
}

impl Stage {
    fn new(chat: FakeChat, turns: impl IntoIterator<Item = (&'static str, Vec<Step>)>) -> Self {
        Self::prepared(chat, turns, |_, _| {})
    }

    fn prepared(
        chat: FakeChat,
        turns: impl IntoIterator<Item = (&'static str, Vec<Step>)>,
        prepare: impl FnOnce(&Home, &FakeChat),
    ) -> Self {
        let account = |who| format!("{}:{}", chat.protocol.name(), chat.protocol.user(who));
        let oncall = [("olga", Olga), ("omar", Omar)].map(|(name, who)| {
            format!("[people.{name}]\nids = ['{}']\nroles = ['oncall']\n", account(who))
        });
        let model = FakeModel::new(turns);
        let home = Home::with(&model, &(oncall.concat() + &chat.config()));
        edit_config(&home, "slack:U01", &account(Alice));
        prepare(&home, &chat);
        let mut stage = Self { service: None, chat, model, home };
        stage.start();
        stage
    }

    fn kill(&mut self) {
        self.service = None;
        self.chat.hang_up();
    }

    fn start(&mut self) {
        self.service = Some(self.home.serve());
        if !self.chat.workspace().down {
            self.chat.await_connection();
        }
    }

    fn api(&self) -> &Api {
        self.service.as_ref().unwrap()
    }

    /// Returns where the answer belongs.
    #[track_caller]
    fn speak(&self, speech: Speech) -> Place {
        let (place, events) = self.chat.utter(&speech);
        events.iter().for_each(|event| drop(self.chat.deliver(self.api(), event)));
        place
    }

    #[track_caller]
    fn say(&self, who: Who, place: &Place, text: &str) -> Place {
        self.speak(Speech { mentions_bot: false, ..mention(who, place, text) })
    }

    #[track_caller]
    fn mention(&self, who: Who, place: &Place, text: &str) -> Place {
        self.speak(mention(who, place, text))
    }

    /// As alice, in a new thread of the team's channel.
    #[track_caller]
    fn ask(&self, text: &str) -> Place {
        self.mention(Alice, &self.chat.top(Room::Team), text)
    }

    #[track_caller]
    fn click(&self, who: Who, post: &Post, label: &str) {
        self.chat.click(self.api(), who, post, label);
    }

    /// Once it has its main buttons, which on Matrix come one by one.
    #[track_caller]
    fn prompt(&self, place: &Place, words: &str) -> Post {
        self.chat.await_post(words, |post| {
            let is_typed =
                self.chat.protocol.name() == "mattermost" && post.text.contains("To answer");
            let is_whole = is_typed || post.buttons.iter().any(|it| it.0.starts_with("De"));
            post.place == *place && post.text.contains(words) && is_whole
        })
    }

    /// Waits until that message has these words and no buttons.
    #[track_caller]
    fn redrawn(&self, prompt: &Post, words: &str) -> Post {
        self.chat.await_post(words, |it| {
            it.id == prompt.id && it.text.contains(words) && it.buttons.is_empty()
        })
    }

    #[track_caller]
    fn reply(&self, place: &Place, words: &str) -> Post {
        self.chat.await_post(words, |post| post.place == *place && post.text.contains(words))
    }

    fn open_requests(&self) -> usize {
        self.api().items("/v1/approvals?state=open").len()
    }
}

fn mention(who: Who, place: &Place, text: &str) -> Speech {
    Speech { who, place: place.clone(), text: text.into(), mentions_bot: true, file: None }
}

fn edit_config(home: &Home, old: &str, new: &str) {
    let config = home.read("layby.toml").unwrap();
    assert_has(&config, &[old]);
    home.write("layby.toml", config.replace(old, new));
}
