//! Pinned downloads and their cache.
