//! Wakes waiting requests, on this server at once and on the others by LISTEN/NOTIFY.
//!
//! News is only a hint to look at the database again, and every waiter also looks by itself
//! from time to time. So it is sent after the commit, in batches: a NOTIFY inside each
//! transaction would make all commits of the database take turns.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use halocline_api::Uuid;
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgListener;
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

use crate::App;

const CHANNEL: &str = "halocline";

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum News {
    /// A claim that found nothing may now find a job.
    Queue,
    /// The same, for a claim that takes only compiles.
    Compile,
    /// A job that an agent holds was cancelled, or its lease has run out.
    Cancel,
    Job(Uuid),
}

pub struct Hub {
    id: Uuid,
    here: broadcast::Sender<News>,
    untold: Mutex<HashSet<News>>,
    has_untold: Notify,
    pub closing: CancellationToken,
}

impl Default for Hub {
    fn default() -> Hub {
        Hub {
            id: Uuid::new_v4(),
            here: broadcast::Sender::new(4096),
            untold: Mutex::default(),
            has_untold: Notify::new(),
            closing: CancellationToken::new(),
        }
    }
}

impl Hub {
    pub fn announce(&self, news: News) {
        let _ = self.here.send(news);
        self.untold.lock().expect("nothing panics under this lock").insert(news);
        self.has_untold.notify_one();
    }

    /// Call this before looking at the database, so that nothing falls between the two.
    pub fn watch(&self, wanted: News) -> Watch {
        Watch { wanted, news: self.here.subscribe(), closing: self.closing.clone() }
    }
}

pub struct Watch {
    wanted: News,
    news: broadcast::Receiver<News>,
    closing: CancellationToken,
}

impl Watch {
    /// Waits for the news, or for `most`. False once the server is closing.
    pub async fn wait(&mut self, most: Duration) -> bool {
        let heard = async { while self.news.recv().await.is_ok_and(|news| news != self.wanted) {} };
        let open = self.closing.run_until_cancelled(tokio::time::timeout(most, heard)).await;
        // The look that follows covers all news so far.
        self.news = self.news.resubscribe();
        open.is_some()
    }
}

pub async fn tell_others(app: App) {
    loop {
        app.hub.has_untold.notified().await;
        let untold =
            std::mem::take(&mut *app.hub.untold.lock().expect("nothing panics under this lock"));
        let payload = |news| serde_json::json!([app.hub.id, news]).to_string();
        let told = sqlx::query("SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload")
            .bind(CHANNEL)
            .bind(untold.into_iter().map(payload).collect::<Vec<_>>())
            .execute(&app.db)
            .await;
        if let Err(error) = told {
            tracing::debug!("cannot notify other servers: {error}");
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub async fn hear_others(app: App) {
    loop {
        let Err(error) = listen(&app).await;
        tracing::debug!("cannot hear other servers: {error}");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn listen(app: &App) -> sqlx::Result<std::convert::Infallible> {
    let mut listener = PgListener::connect_with(&app.db).await?;
    listener.listen(CHANNEL).await?;
    loop {
        let notification = listener.recv().await?;
        if let Ok((sender, news)) = serde_json::from_str::<(Uuid, News)>(notification.payload())
            && sender != app.hub.id
        {
            let _ = app.hub.here.send(news);
        }
    }
}
