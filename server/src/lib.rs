//! The HTTP service and its queue.
