//! Headless Chromium, through the `chromedriver` on PATH.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::harness::{RUNTIME, call, eventually};

pub(crate) struct Browser {
    client: Client,
    session_url: String,
    _driver: Driver,
    _profile: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

/// Chromium is heavy, so one runs at a time.
static TURN: Mutex<()> = Mutex::new(());

struct Driver(Child);

fn chromium() -> PathBuf {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let mut paths = names.iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
    paths.find(|path| path.is_file()).expect("chromium is not on PATH; run scripts/test")
}

impl Driver {
    fn start() -> (Driver, String) {
        let child = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = Driver(child.expect("chromedriver is not on PATH; run scripts/test"));
        let mut lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines();
        let port = lines.find_map(|line| {
            let line = line.unwrap();
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok()
        });
        (driver, format!("http://127.0.0.1:{}", port.unwrap()))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

impl Browser {
    pub(crate) fn start() -> Browser {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let profile = tempfile::tempdir().unwrap();
        let profile_flag = format!("--user-data-dir={}", profile.path().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            &profile_flag,
        ];
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox");
        }
        let capabilities = json!({
            "goog:chromeOptions": {"binary": chromium(), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        });
        let (driver, url) = Driver::start();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = RUNTIME.block_on(builder.connect(&url)).unwrap();
        let session = RUNTIME.block_on(client.session_id()).unwrap().unwrap();
        let session_url = format!("{url}/session/{session}");
        let browser = Browser { client, session_url, _driver: driver, _profile: profile, _turn };
        browser.emulate(1280, 1000, "light");
        browser
    }

    /// One of chromedriver's own commands, which WebDriver lacks.
    fn extension(&self, command: &str, body: Value) -> Value {
        let url = format!("{}/{command}", self.session_url);
        call("POST", &url, &[], body.to_string().as_bytes()).expect(200)["value"].take()
    }

    pub(crate) fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (command, params) in [("setDeviceMetricsOverride", size), ("setEmulatedMedia", media)] {
            let command = json!({"cmd": format!("Emulation.{command}"), "params": params});
            self.extension("goog/cdp/execute", command);
        }
    }

    /// The console's warnings and errors since the last call.
    pub(crate) fn complaints(&self) -> Vec<Value> {
        let entries = self.extension("se/log", json!({"type": "browser"}));
        let entries = entries.as_array().unwrap().iter().cloned();
        entries.filter(|entry| entry["level"] == "SEVERE" || entry["level"] == "WARNING").collect()
    }

    pub(crate) fn open(&self, url: &str) {
        RUNTIME.block_on(self.client.goto(url)).unwrap();
    }

    pub(crate) fn reload(&self) {
        RUNTIME.block_on(self.client.refresh()).unwrap();
    }

    pub(crate) fn back(&self) {
        RUNTIME.block_on(self.client.back()).unwrap();
    }

    /// What a field holds.
    #[track_caller]
    pub(crate) fn value_of(&self, selector: &str) -> String {
        self.find(selector);
        let value = self.run(&format!("return document.querySelector({}).value", json!(selector)));
        value.as_str().unwrap().into()
    }

    /// Presses a button, agrees to its question, and waits for these words of success.
    #[track_caller]
    pub(crate) fn confirm(&self, button: &str, done: &str) {
        self.press_enter_on(button);
        self.press_enter_on("#proceed");
        self.await_text("#toast", done);
    }

    /// Waits for it to be visible and enabled.
    #[track_caller]
    fn find(&self, selector: &str) -> Element {
        let selector = format!("{selector}:not(:disabled)");
        let script = format!(
            "return document.readyState === 'complete'
                 && document.querySelector({})?.checkVisibility() || document.body?.innerText",
            json!(selector)
        );
        eventually(|| (&selector, self.run(&script)), |(_, is_there)| *is_there == true);
        RUNTIME.block_on(self.client.find(Locator::Css(&selector))).unwrap()
    }

    /// Tests use the keyboard throughout, which shows that all they do can be done with it.
    #[track_caller]
    pub(crate) fn press_enter_on(&self, selector: &str) {
        self.type_into(selector, &fantoccini::key::Key::Enter);
    }

    /// For a file's field, `keys` is the file's path.
    #[track_caller]
    pub(crate) fn type_into(&self, selector: &str, keys: &str) {
        RUNTIME.block_on(self.find(selector).send_keys(keys)).unwrap();
    }

    /// Pastes over all of a field's text.
    #[track_caller]
    pub(crate) fn paste_into(&self, selector: &str, text: &str) {
        self.find(selector);
        self.run(&format!(
            "const it = document.querySelector({}); it.focus(); it.select()",
            json!(selector)
        ));
        self.extension(
            "goog/cdp/execute",
            json!({"cmd": "Input.insertText", "params": {"text": text}}),
        );
    }

    #[track_caller]
    pub(crate) fn follow(&self, path: &str) {
        self.press_enter_on(&format!("a[href={}]", json!(path)));
        eventually(|| self.run("return location.pathname + location.search"), |here| here == path);
    }

    pub(crate) fn count(&self, selector: &str) -> Value {
        self.run(&format!("return document.querySelectorAll({}).length", json!(selector)))
    }

    pub(crate) fn run(&self, script: &str) -> Value {
        RUNTIME.block_on(self.client.execute(script, Vec::new())).unwrap()
    }

    /// Waits for an element to be visible with these words, and gives all its text.
    #[track_caller]
    pub(crate) fn await_text(&self, selector: &str, words: &str) -> String {
        let script = format!(
            "const found = document.querySelector({});
             return found?.checkVisibility() ? found.innerText : ''",
            json!(selector)
        );
        eventually(|| self.run(&script).as_str().unwrap().to_owned(), |text| text.contains(words))
    }

    /// Takes the whole page wide and narrow, light and dark. None may be wider than its screen.
    #[track_caller]
    pub(crate) fn gallery(&self, name: &str) {
        for (shape, width) in [("narrow", 390), ("wide", 1280)] {
            self.emulate(width, 700, "light");
            let size = self.run(
                "const it = document.documentElement; return [it.scrollWidth, it.scrollHeight]",
            );
            assert!(size[0].as_u64() <= Some(width.into()), "{name} is {size} on a {shape} screen");
            for scheme in ["dark", "light"] {
                self.emulate(width, size[1].as_u64().unwrap().min(2400) as u32, scheme);
                self.screenshot(&format!("{name}-{shape}-{scheme}"));
            }
        }
        self.emulate(1280, 1000, "light");
    }

    /// Kept under `target/tmp/screenshots`, for people to look at.
    pub(crate) fn screenshot(&self, name: &str) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
        std::fs::create_dir_all(&folder).unwrap();
        let picture = RUNTIME.block_on(self.client.screenshot()).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), picture).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(RUNTIME.block_on(self.client.clone().close()));
    }
}
