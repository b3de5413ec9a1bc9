//! A reset may not quietly clear state that the input can no longer give.

use crate::harness::{Node, Process, Site, brooklet};
use crate::losses::{copy_of, send};

/// What the command says, if it is refused.
fn refusal(node: &Node, arguments: &[&str]) -> Option<String> {
    let mut command = Process::start(brooklet(arguments).args(["--server", &node.url]), "");
    (!command.wait().success()).then(|| command.stderr())
}

#[test]
fn a_reset_names_the_input_that_is_gone_and_needs_force() {
    let site = Site::new("forced");
    site.create_topic("in", 1, &[]);
    send(&site, "in", 100);
    site.delete_records(&site.topic("in"), 20);
    let (node, text) = (site.start_node(), site.pipeline(&copy_of("topic = '${site}.in'")));
    let (name, file) = (&*site.name, &*site.write("pipeline.toml", &text));
    node.deploy(&text);
    node.wait_until_read(80);
    // What had gone before it began is no loss.
    assert_eq!(refusal(&node, &["reset", name]), None);
    node.wait_until_read(80);

    site.delete_records(&site.topic("in"), 50);
    for command in
        [&["reset", name][..], &["deploy", file, "--reset"], &["rollback", name, "--reset"]]
    {
        let said = refusal(&node, command).unwrap();
        assert!(
            said.contains("offsets 20 to 49 of partition 0") && said.contains("--force"),
            "{said}"
        );
    }
    assert_eq!(node.status()["revision"], 2);
    assert_eq!(refusal(&node, &["deploy", file, "--reset", "--force"]), None);
    node.wait_until_read(50);

    site.delete_topic("in");
    site.create_topic("in", 1, &[]);
    assert!(refusal(&node, &["reset", name]).unwrap().contains("deleted and made again"));
    assert_eq!(refusal(&node, &["reset", name, "--to", "latest"]), None);
}
