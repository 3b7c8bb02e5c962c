//! Claims jobs, and compiles and runs them confined.
