//! A client's settings, by name.

pub type Settings = std::collections::BTreeMap<String, String>;
