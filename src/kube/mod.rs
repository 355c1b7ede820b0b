//! `kubectl` on a healthy control plane.
