//! What the compiler says to the mistakes that authors of functions make most.

use crate::binary::Folder;

/// Each paragraph is a module with one mistake. Its comments are what the errors must say.
const MISTAKES: &str = include_str!("mistakes.txt");

const PREAMBLE: &str = "
use brooklet_sdk::prelude::*;

#[derive(Deserialize)]
struct Ride { meters: u64 }

struct Bare;
";

#[test]
fn the_compiler_names_each_mistake_and_its_remedy() {
    let folder = Folder::with(&[]);
    folder.run(&["new", "mistaken"]).exits(0);
    for mistake in MISTAKES.split("\n\n") {
        let (messages, code): (Vec<_>, Vec<_>) =
            mistake.lines().partition(|line| line.starts_with("// "));
        assert!(!messages.is_empty(), "nothing is expected of:\n{mistake}");
        folder.write("mistaken/src/lib.rs", format!("{PREAMBLE}\n{}", code.join("\n")));
        let built = folder.run(&["build", "mistaken"]).exits(1);
        messages.iter().fold(built, |built, message| built.says(&message["// ".len()..]));
    }
}
