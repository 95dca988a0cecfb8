//! Asks `evalsweep view` what its page would.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    time::Instant,
};

use serde_json::{Value, json};

use crate::{ITEMS, MODELS, peak_mb, start, wait_for};

pub fn measure(dir: &Path, what: &str, target: &str) {
    let (started, process) = (Instant::now(), start(dir, &format!("view {target} --no-open")));
    let url = wait_for(|| Some(process.stdout().strip_suffix('\n')?.to_owned()));
    let (address, secret) = url.trim_start_matches("http://").split_once("/#").unwrap();
    let ask = |request: &str, body: &Value| {
        let (mut stream, body) = (TcpStream::connect(address).unwrap(), body.to_string());
        let headers =
            format!("host: {address}\r\nx-secret: {secret}\r\ncontent-type: application/json");
        write!(
            stream,
            "{request} HTTP/1.0\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        serde_json::from_str::<Value>(answer.split_once("\r\n\r\n")?.1).ok()
    };
    let cells = ask("GET /data", &Value::Null).unwrap()["cells"].take();
    assert!(cells[MODELS - 1]["score"].is_number());
    let opened = started.elapsed().as_secs_f64();

    let last = json!({"cells": [cells[MODELS - 1]], "row": ITEMS - 1, "seed": "0"});
    let prompts = wait_for(|| ask("GET /status", &Value::Null).and(ask("POST /prompts", &last)));
    assert!(prompts["calls"][0]["reply"].is_array());
    println!(
        "view of {what}: scores after {opened:.1} s, the last item after {:.1} s, {:.0} MB",
        started.elapsed().as_secs_f64(),
        peak_mb(&process).unwrap()
    );
}
