//! ginproof's fakes under compiled code.
