//! The manual shows only examples that this crate's doctests compile.

const MANUAL: &str = include_str!("../../docs/functions.md");
const SOURCES: [&str; 6] = [
    include_str!("../src/aggregate.rs"),
    include_str!("../src/export.rs"),
    include_str!("../src/lib.rs"),
    include_str!("../src/process.rs"),
    include_str!("../src/record.rs"),
    include_str!("../src/sample.rs"),
];

#[test]
fn every_rust_example_in_the_manual_is_a_doctest() {
    let comments = SOURCES.iter().flat_map(|source| source.lines());
    let comments =
        comments.filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")));
    let doctests =
        comments.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n");

    let examples: Vec<_> =
        MANUAL.split("```").filter_map(|block| block.strip_prefix("rust")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert!(doctests.contains(&format!("```{example}```")), "no doctest matches:{example}");
    }
}
