//! The REST API, event streams and chat ingress.

mod agents;
mod approvals;
mod audit;
mod capacity;
mod chat;
mod code;
mod console;
mod events;
mod firings;
mod grants;
mod hooks;
mod input;
mod logins;
mod memory;
mod metrics;
mod openapi;
mod output;
mod problem;
mod reminders;
mod request;
mod routes;
mod runs;
mod service;
mod sessions;
mod tools;
mod usage;
pub mod view;

use std::io;
use std::net::TcpListener;

use actix_web::dev::Server;
use actix_web::{App, HttpServer, web};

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
            .configure(routes::register)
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
