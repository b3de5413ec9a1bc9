//! Stock functions that need no code, only parameters.

mod condition;
mod count;
mod dedupe;
mod field;
mod number;
mod pair;
mod stats;
mod top;

brooklet_sdk::export! {
    aggregate count = count::Count,
    aggregate stats = stats::Stats,
    aggregate top = top::Top,
    filter where = condition::holds,
    join pair = pair::pair,
    process dedupe = dedupe::Dedupe,
}
