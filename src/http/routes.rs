//! The one table of the API's routes, from which they are both served and described.

use actix_web::http::Method;
use actix_web::{FromRequest, Handler, Responder, web};

use super::openapi::{self, Described, Operation};
use super::{
    agents, approvals, audit, chat, events, firings, grants, hooks, logins, memory, metrics,
    problem, reminders, runs, service, sessions, tools, usage,
};

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    /// Like `runs::list`.
    pub handler: &'static str,
    /// The statuses of errors, beyond those that follow from the handler's arguments and path.
    pub refusals: &'static [u16],
    pub summary: &'static str,
    pub describe: fn(&mut Operation),
    serve: actix_web::Route,
}

macro_rules! routes {
    ($($method:ident $path:literal => $module:ident::$handler:ident $refusals:tt $summary:literal;)+) => {
        pub fn all() -> Vec<Route> {
            vec![$({
                let (serve, describe) = described($module::$handler);
                Route {
                    method: Method::$method,
                    path: $path,
                    handler: concat!(stringify!($module), "::", stringify!($handler)),
                    refusals: &$refusals,
                    summary: $summary,
                    describe,
                    serve,
                }
            }),+]
        }
    };
}

routes! {
    GET "/healthz" => service::health [503] "Whether work is taken";
    GET "/openapi.json" => openapi::show [] "This description";
    GET "/metrics" => metrics::show [403] "Metrics for Prometheus; admins and auditors only";
    GET "/v1/status" => service::status [] "The service's version, model and troubles";
    GET "/v1/audit" => audit::list [403] "List audit records; admins and auditors only";
    GET "/v1/audit/heads" => audit::heads [403] "The end of each of the audit's chains";
    GET "/v1/audit/unindexed" => audit::unindexed [403] "List records that the index leaves out";
    GET "/v1/usage" => usage::report [] "Tokens and cost, summed by what `by` names";
    GET "/v1/export" => service::export [403] "Stream a backup; admins only";
    POST "/v1/logins" => logins::create [403] "Make a one-time sign-in link; `admin` only";
    POST "/v1/pause" => service::pause [403] "Let no tool start; admins only";
    POST "/v1/resume" => service::resume [403] "Lift a pause; admins only";
    GET "/v1/grants" => grants::list [] "List grants";
    POST "/v1/grants" => grants::create [403, 404] "Give a grant; admins only";
    POST "/v1/grants/{id}/revoke" => grants::revoke [403] "Revoke a grant";
    GET "/v1/agents" => agents::list [404] "List agent definitions";
    GET "/v1/tools" => tools::list [403] "List tools; admins and auditors only";
    GET "/v1/memory" => memory::list [] "List notes and candidates";
    GET "/v1/memory/{id}" => memory::show [] "Show a note";
    POST "/v1/memory/{id}/forget" => memory::forget [403] "Forget a note";
    POST "/v1/sessions" => sessions::create [403] "Begin a session";
    POST "/v1/sessions/{id}/messages" => sessions::say [403, 409, 429] "Send a message";
    GET "/v1/sessions/{id}/events" => events::follow [429] "Follow a session's events";
    GET "/v1/runs" => runs::list [] "List runs";
    GET "/v1/runs/{id}" => runs::show [429] "Show a run, or wait until it parks or ends";
    POST "/v1/runs/{id}/cancel" => runs::cancel [403, 409] "Cancel a run";
    GET "/v1/approvals" => approvals::list [] "List requests";
    GET "/v1/approvals/{id}" => approvals::show [] "Show a request";
    POST "/v1/approvals/{id}/answer" => approvals::answer [403, 409] "Answer a request";
    GET "/v1/reminders" => reminders::list [] "List reminders";
    POST "/v1/reminders" => reminders::create [403, 404, 409] "Make a reminder";
    GET "/v1/reminders/{id}" => reminders::show [] "Show a reminder";
    GET "/v1/reminders/{id}/history" => reminders::history [] "List its firings, newest first";
    POST "/v1/reminders/{id}/run" => reminders::run [403, 409, 429] "Fire a reminder now";
    POST "/v1/reminders/{id}/pause" => reminders::pause [403, 409] "Pause a reminder";
    POST "/v1/reminders/{id}/resume" => reminders::resume [403, 409] "Resume a reminder";
    POST "/v1/reminders/{id}/delete" => reminders::delete [403, 409] "Delete a reminder";
    GET "/v1/hooks" => hooks::list [] "List the routes of webhooks";
    GET "/v1/hooks/{route}/history" => hooks::history [] "List its firings, newest first";
    POST "/v1/hooks/{route}/test" => hooks::test [403, 409, 429] "Sign and deliver a sample";
    GET "/v1/firings/{id}" => firings::show [] "Show a firing, with a webhook's payload";
    POST "/v1/firings/{id}/replay" => firings::replay [403, 409, 429] "Run a delivery again";
    POST "/v1/firings/{id}/grant" => firings::grant [403] "Grant a refused call; admins only";
    POST "/hooks/{route}" => hooks::receive [401, 409, 429, 500] "Take a signed delivery";
    POST "/chat/{platform}" => chat::receive [401] "Take a chat platform's callback";
    POST "/chat/{platform}/{endpoint}" => chat::receive_at [401] "The same, at one of its endpoints";
}

/// Takes only a handler whose arguments and reply all describe themselves.
fn described<Arguments, Reply>(
    handler: impl Handler<Arguments, Output = Reply>,
) -> (actix_web::Route, fn(&mut Operation))
where
    Arguments: FromRequest + Described + 'static,
    Reply: Responder + Described + 'static,
{
    (web::to(handler), <(Arguments, Reply)>::describe)
}

pub fn register(config: &mut web::ServiceConfig) {
    let mut routes = all();
    while let Some(path) = routes.first().map(|route| route.path) {
        let at_path: Vec<_> = routes.extract_if(.., |route| route.path == path).collect();
        let allowed = at_path.iter().map(|it| it.method.as_str()).collect::<Vec<_>>().join(", ");
        let otherwise = move || std::future::ready(problem::method_not_allowed(&allowed));
        let mut resource = web::resource(path).default_service(web::to(otherwise));
        for Route { method, serve, .. } in at_path {
            resource = resource.route(serve.method(method));
        }
        config.service(resource);
    }
}
