//! Output and evidence in, cause and remedy out.
