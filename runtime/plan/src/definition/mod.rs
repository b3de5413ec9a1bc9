//! The pipeline file: its shape, and the mistakes that show without knowing its functions.

mod document;
mod formats;
mod names;
mod pipeline;
mod problem;
mod secrets;
mod source;
mod step;
mod table;
mod topic;
mod uses;
mod vars;
mod window;

pub use formats::SchemaUse;
pub use names::{FunctionName, check_name, check_topic_name};
pub use problem::{Problem, Problems};
pub use secrets::fill_secrets;
pub use source::{End, OnIdle, Source, Start, Subscription};
pub use step::{Action, JoinKind, Rekey, Step, WindowUse};
pub(crate) use table::FileLocation;
pub use topic::TopicSpec;
pub use uses::Use;
pub use window::Window;

pub use document::Syntax;
pub use pipeline::{DevDefaults, Draft, FunctionLimits, Pipeline, Sink, SinkTimestamp};
pub use step::OnError;
