//! The pipeline file: its shape, and the mistakes that show without knowing its functions.

mod document;
mod formats;
mod names;
mod pipeline;
mod problem;
mod source;
mod step;
mod table;
mod topic;
mod topic_uses;
mod vars;
mod window;

pub use formats::SchemaUse;
pub use names::{FunctionName, check_name, check_topic_name};
pub use problem::{Problem, Problems};
pub use source::{End, OnIdle, Source, Start, Subscription};
pub use step::{Action, JoinKind, Rekey, Step, WindowUse};
pub(crate) use table::FileLocation;
pub use topic::TopicSpec;
pub use topic_uses::TopicUse;
pub use window::Window;

pub use document::Syntax;
pub use pipeline::{DevDefaults, Draft, FunctionLimits, Pipeline, Sink, SinkTimestamp};
pub use step::OnError;
