//! What the server, its agents and its clients say to each other, and a blocking client.
//!
//! The doc comments of these types are the text of the OpenAPI document.

pub mod agent;
mod client;
mod grid;
mod job;
pub mod limits;
pub mod names;
mod spec;
mod user;

pub use client::{Client, Error, Events, Response, Upload, http_to, is_loopback};
pub use grid::Grid;
pub use job::*;
pub use spec::*;
pub use user::*;
pub use uuid::Uuid;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An error, in the form of RFC 9457.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
}

/// Gives a unit-only enum the words by which JSON, SQL and people know its values.
macro_rules! words {
    ($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $word:tt,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        $(#[$outer])*
        pub enum $name { $($(#[$inner])* #[serde(rename = $word)] $variant,)* }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $($name::$variant => $word,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().copied().find(|value| value.as_str() == word);
                found.ok_or_else(|| format!("expected one of: {}", [$($word),*].join(", ")))
            }
        }
    };
}
pub(crate) use words;
