//! Specialises kernels and writes them as PTX or C.
