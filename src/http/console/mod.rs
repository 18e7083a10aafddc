//! The web console: pages rendered here, from what the API's own functions let the visitor see.
//!
//! Every page works without its script, which only keeps it fresh. All text goes through `maud`,
//! which escapes it.

mod agents;
mod artifacts;
mod audit;
mod chat;
mod frame;
mod inbox;
mod jobs;
mod live;
mod login;
mod parts;
mod policies;
mod request_card;
mod run;
mod runs;
mod spend;
mod timeline;
mod transcript;
mod trials;
mod visitor;

use actix_web::web::{ServiceConfig, get, post};

pub fn routes(config: &mut ServiceConfig) {
    let routes = [
        ("/", get().to(inbox::list)),
        ("/assets/{name}", get().to(frame::asset)),
        ("/login", get().to(login::show)),
        ("/sign-in", post().to(login::sign_in)),
        ("/sign-out", post().to(login::sign_out)),
        ("/live", get().to(live::follow)),
        ("/requests/answer", post().to(inbox::answer)),
        ("/requests/{id}", get().to(inbox::show)),
        ("/conversations", get().to(chat::list)),
        ("/conversations/say", post().to(chat::say)),
        ("/conversations/{id}", get().to(chat::show)),
        ("/runs", get().to(runs::list)),
        ("/runs/{id}", get().to(run::show)),
        ("/runs/{id}/cancel", post().to(run::cancel)),
        ("/runs/{id}/steer", post().to(run::steer)),
        ("/runs/{id}/artifact", get().to(artifacts::download)),
        ("/policies", get().to(policies::matrix)),
        ("/policies/tool", get().to(policies::cell)),
        ("/policies/versions", get().to(policies::versions)),
        ("/policies/try", get().to(trials::try_call)),
        ("/policies/draft", get().to(trials::draft)),
        ("/policies/replay", post().to(trials::replay)),
        ("/grants", get().to(policies::grants)),
        ("/grants/{id}/revoke", post().to(policies::revoke)),
        ("/audit", get().to(audit::list)),
        ("/audit/verify", get().to(audit::verify)),
        ("/audit/export", get().to(audit::export)),
        ("/audit/calls/{id}", get().to(audit::story)),
        ("/jobs", get().to(jobs::list)),
        ("/jobs/reminders/{id}", get().to(jobs::reminder)),
        ("/jobs/hooks/{route}", get().to(jobs::hook)),
        ("/agents", get().to(agents::list)),
        ("/spend", get().to(spend::report)),
    ];
    for (path, route) in routes {
        config.route(path, route);
    }
}
