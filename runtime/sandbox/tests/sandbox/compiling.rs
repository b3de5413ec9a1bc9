use brooklet_record::limits::MODULE_BYTES;
use brooklet_sandbox::{Error, Instance, Module, Sandbox, sha256, stock};
use serde_json::{Value, json};

use crate::harness::{SANDBOX, module, setup};

/// The test module with every `from` replaced by `to`, which is as long.
fn patched(from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut bytes = stock::FAULTY.to_vec();
    for at in (0..bytes.len()).filter(|at| stock::FAULTY[*at..].starts_with(from)) {
        bytes[at..at + to.len()].copy_from_slice(to);
    }
    bytes
}

#[test]
fn what_is_no_module_is_named_for_what_it_is() {
    let refusal = |bytes: &[u8]| SANDBOX.compile(bytes).unwrap_err();
    assert_eq!(refusal(b""), Error::NotWebAssembly);
    assert_eq!(refusal(b"(component)"), Error::NotWebAssembly);
    assert_eq!(refusal(b"\0asm\x01\0\0\0"), Error::CoreModule);
    assert_eq!(refusal(b"\0asm\x0d\0\x01\0"), Error::OtherWorld);
    assert!(matches!(refusal(&stock::FAULTY[..5000]), Error::Invalid(_)));
    assert!(refusal(&vec![0; MODULE_BYTES.get() + 1]).to_string().contains("limit of 128 MiB"));
}

#[test]
fn another_version_of_the_interface_is_refused() {
    let refusal = SANDBOX.compile(&patched(b"@1.1.0", b"@2.0.0")).unwrap_err();
    assert_eq!(refusal, Error::OtherVersion("\"2.0.0\"".into()));
}

#[test]
fn an_import_that_the_host_lacks_is_named() {
    let refusal = SANDBOX.compile(&patched(b"function/host@", b"function/ghos@")).unwrap_err();
    assert!(
        matches!(&refusal, Error::Interface(problem) if problem.contains("function/ghos")),
        "{refusal}"
    );
}

#[test]
fn a_badly_named_function_is_refused() {
    let refusal = SANDBOX.compile(&patched(b"remind", b"rem/nd")).unwrap_err();
    assert!(
        refusal.to_string().starts_with("the module declares the function \"rem/nd\""),
        "{refusal}"
    );
}

#[test]
fn stock_modules_declare_what_nodes_register_for_them() {
    for (name, bytes) in stock::MODULES {
        assert_eq!(module(name).sha256(), sha256(bytes));
        assert_eq!(module(name).functions(), stock::functions(name), "{name}");
    }
}

#[test]
fn stock_modules_hold_no_path_of_this_machine() {
    for (name, bytes) in stock::MODULES {
        let text = String::from_utf8_lossy(bytes);
        let workspace = env!("CARGO_MANIFEST_DIR").trim_end_matches("runtime/sandbox").to_owned();
        for path in [&(workspace + "sdk"), "/registry/src/", "/.rustup/"] {
            assert!(!text.contains(path), "{name} holds {path}");
        }
    }
}

#[test]
fn a_function_refuses_parameters_in_its_own_words() {
    let refusal =
        |function, params| module("toolkit").instantiate(&setup(function, params)).unwrap_err();
    assert_eq!(
        refusal("stats", Value::Null),
        Error::Parameters("needs the parameter \"field\"".into())
    );
    assert_eq!(
        refusal("count", json!({"n": 1})).to_string(),
        "has no parameter \"n\"; it takes none"
    );
    assert_eq!(refusal("count", json!([1])).to_string(), "needs its parameters as a table");
    assert!(
        refusal("dedupe", json!({"within": "soon"}))
            .to_string()
            .contains("\"soon\" is not a duration")
    );
    assert!(refusal("cuont", Value::Null).to_string().ends_with("did you mean \"count\"?"));
}

#[test]
fn digests_are_hexadecimal_sha_256() {
    assert_eq!(sha256(b"abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

const _: () = {
    const fn shared<T: Clone + Send + Sync>() {}
    const fn movable<T: Send>() {}
    shared::<Sandbox>();
    shared::<Module>();
    movable::<Instance>();
};
