//! Decides which rank computes what, and which bytes travel.
