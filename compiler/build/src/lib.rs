//! Builds sources into a bundle.
