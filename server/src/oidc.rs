//! Single sign-on by OpenID Connect's code flow, with PKCE. The provider's groups decide a role.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use base64::prelude::*;
use futures_util::future::BoxFuture;
use halocline_api::names::check_word;
use halocline_api::{Quota, Role, Uuid, http_to, is_loopback};
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse,
};
use serde_json::Value;
use sqlx::PgPool;
use sqlx::types::Json;
use tokio::sync::Mutex;

use crate::error::{ApiError, Result};

/// How long the provider's keys are trusted without asking again.
const FRESH: Duration = Duration::from_secs(60);

pub struct Settings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Where browsers reach this server.
    pub public_url: String,
    /// Beside `openid`, `profile` and `email`.
    pub scopes: Vec<String>,
    pub groups_claim: String,
    /// Groups and their roles. The group `*` holds everyone whom the provider knows.
    pub roles: Vec<(String, Role)>,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub struct Provider {
    pub settings: Settings,
    issuer: IssuerUrl,
    callback: RedirectUrl,
    http: reqwest::Client,
    metadata: Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

fn refused(why: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, why)
}

fn failed(error: impl std::error::Error + Send + Sync + 'static) -> ApiError {
    tracing::warn!("single sign-on: {:#}", anyhow::Error::from(error));
    refused("the sign-on provider's answer cannot be used: the server's log says why")
}

impl Provider {
    /// It does not ask the provider yet, so the service starts while that is down.
    pub fn new(settings: Settings) -> anyhow::Result<Provider> {
        let issuer = IssuerUrl::new(settings.issuer.clone())?;
        anyhow::ensure!(
            is_loopback(issuer.url()) || issuer.url().scheme() == "https",
            "the issuer must be an https address"
        );
        let callback = RedirectUrl::new(format!(
            "{}/oidc/callback",
            settings.public_url.trim_end_matches('/')
        ))?;
        let http = http_to(issuer.url()).redirect(reqwest::redirect::Policy::none());
        let http = http.timeout(Duration::from_secs(20)).build()?;
        Ok(Provider { settings, issuer, callback, http, metadata: Mutex::default() })
    }

    /// Carries openidconnect's requests. Its own client is an older reqwest, with a TLS of its own.
    fn carrier(&self) -> impl Fn(HttpRequest) -> BoxFuture<'static, reqwest::Result<HttpResponse>> {
        move |request| {
            let http = self.http.clone();
            Box::pin(async move {
                let answer = http.execute(request.try_into()?).await?;
                let mut response = HttpResponse::default();
                *response.status_mut() = answer.status();
                *response.headers_mut() = answer.headers().clone();
                *response.body_mut() = answer.bytes().await?.into();
                Ok(response)
            })
        }
    }

    async fn client(&self) -> Result<Client> {
        let mut known = self.metadata.lock().await;
        let metadata = match known.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
            Some((_, metadata)) => metadata.clone(),
            None => {
                let found =
                    CoreProviderMetadata::discover_async(self.issuer.clone(), &self.carrier())
                        .await;
                known.insert((Instant::now(), found.map_err(failed)?)).1.clone()
            }
        };
        let Settings { client_id, client_secret, .. } = &self.settings;
        let (id, secret) =
            (ClientId::new(client_id.clone()), client_secret.clone().map(ClientSecret::new));
        Ok(CoreClient::from_provider_metadata(metadata, id, secret)
            .set_redirect_uri(self.callback.clone()))
    }

    /// The provider's page for signing in, and the secrets that the browser must bring back.
    pub async fn begin(&self) -> Result<(String, String)> {
        let (client, (challenge, verifier)) =
            (self.client().await?, PkceCodeChallenge::new_random_sha256());
        let scopes =
            ["profile", "email"].map(String::from).into_iter().chain(self.settings.scopes.clone());
        let (page, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(scopes.map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            page.into(),
            [state.secret(), nonce.secret(), verifier.secret()].map(String::as_str).join("."),
        ))
    }

    /// Returns the name of the user who has signed in, whom this adds if they are new.
    pub async fn finish(
        &self,
        db: &PgPool,
        secrets: &str,
        state: &str,
        code: String,
    ) -> Result<String> {
        let (nonce, verifier) = match *secrets.split('.').collect::<Vec<_>>() {
            [ours, nonce, verifier] if ours == state => (nonce, verifier),
            _ => {
                return Err(refused(
                    "this sign-in began in another browser, or too long ago: try again",
                ));
            }
        };
        let client = self.client().await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(failed)?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(verifier.into()));
        let answer = exchange.request_async(&self.carrier()).await.map_err(failed)?;
        let token = answer.id_token().ok_or_else(|| refused("the provider sent no ID token"))?;
        let claims =
            token.claims(&client.id_token_verifier(), &Nonce::new(nonce.into())).map_err(failed)?;
        let role = self.role(&token.to_string());
        let role =
            role.ok_or_else(|| refused("you are in none of the groups that may use this service"))?;
        let name = claims.preferred_username().map(|name| name.as_str());
        let name = name.or(claims.email().map(|email| email.as_str())).unwrap_or(claims.subject());
        self.admit(db, claims.subject(), name, role).await
    }

    /// The highest role of the groups in a token that has been verified.
    fn role(&self, token: &str) -> Option<Role> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&claims).ok()?;
        let groups = &claims[&self.settings.groups_claim];
        let groups = groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice);
        let is_member = |name: &str| name == "*" || groups.iter().any(|group| group == name);
        let roles = self.settings.roles.iter().filter(|(group, _)| is_member(group));
        roles.map(|&(_, role)| role).max_by_key(|&role| role == Role::Admin)
    }

    /// What `users.identity` holds for a person at this provider.
    pub fn identity(&self, subject: &str) -> String {
        format!("{} {subject}", self.settings.issuer)
    }

    /// People may choose their names at a provider, so only the subject leads to a known user.
    async fn admit(&self, db: &PgPool, subject: &str, name: &str, role: Role) -> Result<String> {
        let known = sqlx::query_as(
            "UPDATE users SET role = $2 WHERE identity = $1 RETURNING name, disabled",
        );
        match known.bind(self.identity(subject)).bind(role.as_str()).fetch_optional(db).await? {
            Some((name, false)) => return Ok(name),
            Some((name, true)) => return Err(refused(format!("the user {name} is disabled"))),
            None => {}
        }
        let link = format!("ask an admin for `halocline user set NAME --subject {subject}`");
        check_word("your name", name).map_err(|why| refused(format!("{why}: {link}")))?;
        let added = sqlx::query(
            "WITH added AS (
                 INSERT INTO users (id, name, role, quota, identity) VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT DO NOTHING RETURNING id)
             INSERT INTO accounts (user_id) TABLE added",
        );
        let added = added.bind(Uuid::now_v7()).bind(name).bind(role.as_str());
        let added = added.bind(Json(Quota::default_for(role))).bind(self.identity(subject));
        match added.execute(db).await?.rows_affected() {
            0 => Err(refused(format!("there is a user {name} already. If that is you, {link}"))),
            _ => Ok(name.to_owned()),
        }
    }
}
