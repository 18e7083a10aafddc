//! As much of WebDriver as the console's tests need.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;

use crate::support::*;

pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    session: Api,
    _driver: Process,
}

impl Browser {
    pub fn start() -> Self {
        let mut driver = Process(
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn().unwrap(),
        );
        let mut lines =
            BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = found(&lines.find(|it| it.contains("successfully")).unwrap(), r"port (\d+)");
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--hide-scrollbars",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wish =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let api = Api::new(&format!("http://127.0.0.1:{port}"), "");
        let made =
            expect(200, api.post("/session", json!({"capabilities": {"alwaysMatch": wish}})));
        let session =
            Api::new(&format!("{}/session/{}", api.url, text(&made["value"]["sessionId"])), "");
        let browser = Self { session, _driver: driver };
        browser.pose(1200, "light");
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        expect(200, self.session.post(path, body))["value"].take()
    }

    pub fn pose(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 860, "deviceScaleFactor": 1, "mobile": false});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (cmd, params) in
            [("Emulation.setDeviceMetricsOverride", screen), ("Emulation.setEmulatedMedia", media)]
        {
            self.post("/goog/cdp/execute", json!({"cmd": cmd, "params": params}));
        }
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// Null while the page is changing.
    pub fn value(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        let (status, mut reply) = self.session.post("/execute/sync", script);
        if status == 200 { reply["value"].take() } else { Value::Null }
    }

    #[track_caller]
    pub fn sees(&self, words: &str) {
        let shown = || self.value("document.readyState == 'complete' && document.body.innerText");
        until_true(words, || shown().as_str().is_some_and(|it| it.contains(words)));
    }

    #[track_caller]
    fn on(&self, selector: &str, action: &str, body: Value) {
        let element = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = text(element.as_object().unwrap().values().next().unwrap());
        self.post(&format!("/element/{id}/{action}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.on(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn write(&self, selector: &str, keys: &str) {
        self.on(selector, "value", json!({"text": keys}));
    }

    /// Into whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.post("/actions", json!({"actions": [keyboard]}));
    }

    /// Since the last call: errors of scripts, and all that the content policy has blocked.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }

    pub fn photograph(&self, name: &str) {
        if let Ok(folder) = std::env::var("REAL_SCREENSHOTS") {
            let picture = text(&expect(200, self.session.get("/screenshot"))["value"]);
            std::fs::write(format!("{folder}/{name}.png"), STANDARD.decode(picture).unwrap())
                .unwrap();
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.session.request(Method::DELETE, "").send();
    }
}
