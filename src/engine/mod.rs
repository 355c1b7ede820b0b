//! Runs a graph of steps.
