//! The HTTP service: users, the queue and the results, all kept in PostgreSQL.
//!
//! A server holds nothing that matters in memory, so several may share one database. It never
//! parses or runs users' code.

mod auth;
mod database;
mod error;
mod fields;
mod hub;
mod metrics;
mod oidc;
mod private_postgres;
mod queue;
mod rates;
mod routes;
mod session;
mod store;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures_util::FutureExt;
use sqlx::PgPool;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub use crate::oidc::Settings as SignOn;
use crate::private_postgres::PrivatePostgres;
pub use crate::private_postgres::find_binaries as find_postgres;

pub struct Config {
    pub listen: SocketAddr,
    pub database: Database,
    pub tls: Option<Tls>,
    pub sign_on: Option<SignOn>,
    pub policy: Policy,
}

pub enum Database {
    Url(String),
    /// The server runs PostgreSQL itself, in this folder.
    Private(PathBuf),
}

/// PEM files.
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy)]
pub struct Policy {
    /// A job fails once this many of its attempts have met a system fault.
    pub max_attempts: u32,
    /// How long a job that no known agent fits waits for one that does.
    pub unrunnable_after: Duration,
    /// How long finished jobs are kept, if not for ever.
    pub retain: Option<Duration>,
}

/// What the routes and the background tasks share.
struct Shared {
    db: PgPool,
    hub: hub::Hub,
    rates: rates::Rates,
    metrics: metrics::Metrics,
    policy: Policy,
    provider: Option<oidc::Provider>,
    /// The token of the server's own agents, by its hash. It is in no table, so nobody can revoke it.
    own_agents: OnceLock<(Vec<u8>, auth::Caller)>,
}

type App = Arc<Shared>;

/// A running server, on threads of its own.
pub struct Server {
    app: App,
    address: SocketAddr,
    local_address: SocketAddr,
    opened: CancellationToken,
    connections: axum_server::Handle<SocketAddr>,
    // Dropped in this order: the tasks end before their database does.
    runtime: Runtime,
    _postgres: Option<PrivatePostgres>,
}

impl Server {
    /// Returns once requests are answered at `local_address`. Others wait for `open`.
    pub fn start(config: Config) -> Result<Server> {
        let listener = TcpListener::bind(config.listen)
            .with_context(|| format!("cannot listen on {}", config.listen))?;
        let address = listener.local_addr()?;
        let provider = config.sign_on.map(oidc::Provider::new).transpose();
        let provider = provider.context("cannot set up single sign-on")?;
        let (postgres, options) = match &config.database {
            Database::Url(url) => (None, url.parse().context("cannot read DATABASE_URL")?),
            Database::Private(folder) => {
                let postgres = PrivatePostgres::start(folder)?;
                let options = postgres.connect_options();
                (Some(postgres), options)
            }
        };
        let runtime = Runtime::new()?;
        let (connections, opened) = (axum_server::Handle::new(), CancellationToken::new());
        let (app, local_address) = runtime.block_on(async {
            let app = Arc::new(Shared {
                db: database::connect(options).await?,
                hub: hub::Hub::default(),
                rates: rates::Rates::default(),
                metrics: metrics::Metrics::default(),
                policy: config.policy,
                provider,
                own_agents: OnceLock::new(),
            });
            tokio::spawn(hub::tell_others(app.clone()));
            tokio::spawn(hub::hear_others(app.clone()));
            tokio::spawn(queue::upkeep::expire_leases(app.clone()));
            tokio::spawn(queue::chains::keep_settling(app.clone()));
            tokio::spawn(queue::upkeep::tidy(app.clone()));

            let service = routes::router(app.clone()).into_make_service();
            let server =
                |listener| axum_server::from_tcp(listener).map(|it| it.handle(connections.clone()));
            let local = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let local_address = local.local_addr()?;
            tokio::spawn(server(local)?.acceptor(NoDelayAcceptor).serve(service.clone()));
            let public = match &config.tls {
                None => server(listener)?.acceptor(NoDelayAcceptor).serve(service).boxed(),
                Some(tls) => {
                    let keys = RustlsConfig::from_pem_file(&tls.certificate, &tls.key).await;
                    let keys = keys.context("cannot load the TLS certificate and key")?;
                    let acceptor = RustlsAcceptor::new(keys).acceptor(NoDelayAcceptor);
                    server(listener)?.acceptor(acceptor).serve(service).boxed()
                }
            };
            tokio::spawn(opened.clone().cancelled_owned().then(|()| public));
            anyhow::Ok((app, local_address))
        })?;
        Ok(Server {
            app,
            address,
            local_address,
            opened,
            connections,
            runtime,
            _postgres: postgres,
        })
    }

    pub fn open(&self) {
        self.opened.cancel();
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A port on loopback for the server's own agents, with no TLS: a certificate names the
    /// public host.
    pub fn local_address(&self) -> SocketAddr {
        self.local_address
    }

    /// An admin's token: `known` if it still is one, else a new one for the user `admin`.
    pub fn admin_token(&self, known: Option<&str>) -> Result<String> {
        let token = self.runtime.block_on(auth::admin_token(&self.app.db, known));
        token.context("cannot make the admin's token")
    }

    /// A token for the server's own agents, which work as the user behind `admin_token`.
    pub fn agent_token(&self, admin_token: &str) -> Result<String> {
        let token = self.runtime.block_on(auth::own_agents_token(&self.app, admin_token));
        token.context("cannot make the agents' token")
    }

    /// Ends event streams and waiting requests, and gives the others a moment to finish.
    pub fn stop(self) {
        self.app.hub.closing.cancel();
        self.connections.graceful_shutdown(Some(Duration::from_secs(5)));
        self.runtime.block_on(async {
            let finish = async {
                while self.connections.connection_count() > 0 {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            let _ = tokio::time::timeout(Duration::from_secs(5), finish).await;
        });
    }
}
