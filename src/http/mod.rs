//! The REST API, event streams and chat ingress.

mod agents;
mod approvals;
mod audit;
mod capacity;
mod chat;
mod console;
mod events;
mod firings;
mod grants;
mod hooks;
mod logins;
mod memory;
mod problem;
mod reminders;
mod request;
mod runs;
mod service;
mod sessions;
mod usage;
pub mod view;

use std::io;
use std::net::TcpListener;

use actix_web::dev::Server;

use actix_web::{App, FromRequest, Handler, HttpServer, Resource, Responder, web};

use self::capacity::Capacity;
use self::problem::Problem;
use crate::runtime::Service;

const MOST_WORKERS: usize = 8;
/// Streams and long polls end by themselves at shutdown; this is for idle connections.
const SHUTDOWN_SECONDS: u64 = 1;

pub fn serve(listener: TcpListener, service: Service, tenure: view::Tenure) -> io::Result<Server> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS);
    let capacity = Capacity::claim();
    let connections_each = capacity.connections / workers;
    let app = move || {
        App::new()
            .app_data(service.clone())
            .app_data(capacity.clone())
            .app_data(tenure)
            .service(get("/healthz", service::health))
            .service(get("/v1/status", service::status))
            .service(get("/v1/audit", audit::list))
            .service(get("/v1/audit/head", audit::head))
            .service(get("/v1/audit/unindexed", audit::unindexed))
            .service(get("/v1/usage", usage::report))
            .service(get("/v1/export", service::export))
            .service(post("/v1/logins", logins::create))
            .service(post("/v1/pause", service::pause))
            .service(post("/v1/resume", service::resume))
            .service(resource("/v1/grants", "GET, POST").get(grants::list).post(grants::add))
            .service(post("/v1/grants/{id}/revoke", grants::revoke))
            .service(get("/v1/agents", agents::list))
            .service(get("/v1/tools", service::tools))
            .service(get("/v1/memory", memory::list))
            .service(get("/v1/memory/{id}", memory::show))
            .service(post("/v1/memory/{id}/forget", memory::forget))
            .service(post("/v1/sessions", sessions::create))
            .service(post("/v1/sessions/{id}/messages", sessions::say))
            .service(get("/v1/sessions/{id}/events", events::follow))
            .service(get("/v1/runs", runs::list))
            .service(get("/v1/runs/{id}", runs::show))
            .service(post("/v1/runs/{id}/cancel", runs::cancel))
            .service(get("/v1/approvals", approvals::list))
            .service(get("/v1/approvals/{id}", approvals::show))
            .service(post("/v1/approvals/{id}/answer", approvals::answer))
            .service(
                resource("/v1/reminders", "GET, POST").get(reminders::list).post(reminders::create),
            )
            .service(get("/v1/reminders/{id}", reminders::show))
            .service(get("/v1/reminders/{id}/history", reminders::history))
            .service(post("/v1/reminders/{id}/run", reminders::run))
            .service(post("/v1/reminders/{id}/{action}", reminders::change))
            .service(get("/v1/hooks", hooks::list))
            .service(get("/v1/hooks/{route}/history", hooks::history))
            .service(post("/v1/hooks/{route}/test", hooks::test))
            .service(get("/v1/firings/{id}", firings::show))
            .service(post("/v1/firings/{id}/replay", firings::replay))
            .service(post("/v1/firings/{id}/grant", firings::grant))
            .service(post("/hooks/{route}", hooks::receive))
            .service(post("/chat/{platform}", chat::receive))
            .service(post("/chat/{platform}/{endpoint}", chat::receive))
            .configure(console::routes)
            .default_service(web::to(async || Err::<String, _>(Problem::not_found("route"))))
    };
    let server = HttpServer::new(app)
        .workers(workers)
        .max_connections(connections_each)
        .tcp_nodelay(true)
        .h1_allow_half_closed(false);
    Ok(server.disable_signals().shutdown_timeout(SHUTDOWN_SECONDS).listen(listener)?.run())
}

fn get<Arguments: FromRequest + 'static>(
    path: &str,
    handler: impl Handler<Arguments, Output: Responder + 'static>,
) -> Resource {
    resource(path, "GET").get(handler)
}

fn post<Arguments: FromRequest + 'static>(
    path: &str,
    handler: impl Handler<Arguments, Output: Responder + 'static>,
) -> Resource {
    resource(path, "POST").post(handler)
}

fn resource(path: &str, methods: &'static str) -> Resource {
    let otherwise = move || std::future::ready(problem::method_not_allowed(methods));
    web::resource(path).default_service(web::to(otherwise))
}
