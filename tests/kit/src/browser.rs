//! Headless Chromium, which is `chromium` on the path or `$CHROMIUM`, driven over its debugging pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::wait_until;

/// Chromium reads commands from descriptor 3 and answers on 4. As root it has no sandbox.
const START: &str = r#"exec "${CHROMIUM:-chromium}" --headless --disable-gpu --disable-quic \
  --no-first-run --disable-background-networking --disable-component-update --disable-sync \
  --allow-file-access-from-files --window-size=1280,900 --remote-debugging-pipe \
  $([ "$(id -u)" = 0 ] && echo --no-sandbox) --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let profile = TempDir::new().expect("a scratch folder");
        let mut command = Command::new("sh");
        command
            .args(["-c", START])
            .arg(profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().expect("a shell");
        let answers = BufReader::new(child.stdout.take().expect("a pipe"));
        let mut browser = Self { child, answers, session: None, _profile: profile };
        let target = browser.send("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.send("Target.attachToTarget", attach)["sessionId"].take());
        browser.go(url);
        browser
    }

    pub fn go(&mut self, url: &str) {
        self.send("Page.navigate", json!({"url": url}));
    }

    /// The value of a script's last expression, once it has settled.
    #[track_caller]
    pub fn value(&mut self, script: &str) -> Value {
        let mut result = self.evaluate(script);
        assert!(result["exceptionDetails"].is_null(), "{script}\n{result}");
        result["result"]["value"].take()
    }

    /// Waits until an element's text holds these words.
    #[track_caller]
    pub fn shows(&mut self, selector: &str, words: &str) {
        let (selector, words) = (json!(selector), json!(words));
        let script = format!("document.querySelector({selector})?.innerText.includes({words})");
        wait_until(&script, || self.evaluate(&script)["result"]["value"] == true);
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.value(&format!("document.querySelector({}).click()", json!(selector)));
    }

    #[track_caller]
    pub fn type_in(&mut self, selector: &str, text: &str) {
        self.value(&format!("document.querySelector({}).select()", json!(selector)));
        self.value(&format!("document.querySelector({}).focus()", json!(selector)));
        self.send("Input.insertText", json!({"text": text}));
    }

    fn evaluate(&mut self, script: &str) -> Value {
        let call = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.send("Runtime.evaluate", call)
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        let gone = "Chromium ended; is `chromium` on the path, or its location in CHROMIUM?";
        let mut command = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_ref().expect("a pipe"), "{command}\0").expect(gone);
        loop {
            let mut text = Vec::new();
            self.answers.read_until(0, &mut text).expect(gone);
            text.pop().expect(gone);
            let mut message: Value = serde_json::from_slice(&text).expect("JSON");
            if message["id"] == 1 {
                return message["result"].take();
            }
        }
    }
}

impl Drop for Browser {
    /// Chromium and its helpers end when the pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
