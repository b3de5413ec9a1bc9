use crate::time::Time;

/// The window that a result summarises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct WindowStamp {
    pub start: Time,
    pub end: Time,
    #[serde(rename = "final")]
    pub is_final: bool,
}
