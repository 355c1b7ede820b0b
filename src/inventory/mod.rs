//! Ansible's inventory formats and precedence.
