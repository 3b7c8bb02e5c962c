//! Turns compute regions into kernels, and explains them.
