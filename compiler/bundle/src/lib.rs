//! A built program, as one file.
