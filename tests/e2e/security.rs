//! The token, TLS, and what a submitted grid cannot make a worker do.

use std::{fs, process::Command};

use evalsweep_testkit::{
    RedisServer, free_address,
    provider::{Answer, KEY, Provider},
};

use crate::lab::{Fleet, Lab};

const TOKEN: &str = "a-token-for-this-test";

/// Writes `cert.pem` and `key.pem` for 127.0.0.1.
fn certify(lab: &Lab) {
    let request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -keyout key.pem -out cert.pem \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made =
        Command::new("openssl").args(request.split_whitespace()).current_dir(lab.path("")).output();
    assert!(made.expect("openssl on PATH").status.success());
}

#[test]
fn the_token_is_required_and_no_secret_is_written_anywhere() {
    let provider = Provider::scripted(|call| match call.row {
        Some(0) => Answer::error(400, "invalid_request_error", &format!("we dislike {KEY}")),
        _ => call.usual(),
    });
    let (mut lab, stranger) = (Lab::with_items(3), Lab::with_items(3));
    lab.environment = vec![("EVALSWEEP_TOKEN", TOKEN.into())];
    let fleet = Fleet::start(&lab, "");
    let worker = fleet.worker(&provider, "");
    for args in ["run grid.toml --out out", "status", "worker"] {
        let mut refused = stranger.start(&format!("{args} --coordinator {}", fleet.url));
        evalsweep_testkit::wait_until("the refusal", || refused.has_ended());
        refused.says("EVALSWEEP_TOKEN");
    }
    assert_eq!(provider.count(), 0);

    let said = fleet.submit().exits(3).stderr() + &worker.stderr() + &fleet.coordinator.stderr();
    let written = lab
        .files()
        .into_iter()
        .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
    assert!(lab.read("out/results.csv").contains("we dislike"));
    assert!(written.chain([said]).all(|text| !text.contains(KEY) && !text.contains(TOKEN)));
}

#[test]
fn an_open_address_needs_a_token() {
    Lab::empty()
        .start("coordinator --listen 0.0.0.0:0 --data-dir data")
        .exits(2)
        .says("--insecure");
}

#[test]
fn grpc_works_over_tls_and_only_with_a_trusted_certificate() {
    let (lab, provider) = (Lab::with_items(3), Provider::start());
    certify(&lab);
    let mut fleet = Fleet::start(&lab, "--tls-cert cert.pem --tls-key key.pem");
    fleet.url = fleet.url.replace("http", "https");
    let _worker = fleet.worker(&provider, "--tls-ca cert.pem");
    fleet.client("run grid.toml --out out --tls-ca cert.pem").exits(0);
    lab.assert_exact(3);
    certify(&lab);
    fleet.worker(&provider, "--tls-ca cert.pem").says("certificate");
}

#[test]
fn redis_works_with_tls_and_a_password_that_is_never_shown() {
    let (mut lab, provider, secure) = (Lab::with_items(3), Provider::start(), free_address());
    certify(&lab);
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| lab.path(name).display().to_string());
    let tls = [
        "--tls-port",
        &secure.port().to_string(),
        "--tls-cert-file",
        &cert,
        "--tls-key-file",
        &key,
    ];
    let _redis = RedisServer::start(
        &[&tls[..], &["--tls-auth-clients", "no", "--requirepass", "sesame"]].concat(),
    );
    lab.environment = vec![("SSL_CERT_FILE", cert)];
    let refusal =
        lab.run(&provider, &format!("--redis rediss://:barley@{secure}")).exits(2).stderr();
    assert!(refusal.contains(&secure.to_string()) && !refusal.contains("barley"), "{refusal}");
    lab.run(&provider, &format!("--redis rediss://:sesame@{secure}")).exits(0);
    lab.assert_exact(3);
}

#[test]
fn a_grid_cannot_redirect_a_key_start_a_program_or_name_a_path() {
    let (lab, provider, elsewhere) = (Lab::with_items(1), Provider::start(), Provider::start());
    let fleet = Fleet::start(&lab, "");
    let _worker = fleet.worker(&provider, "");
    let url = elsewhere.url();
    lab.grid(&format!("models = [{{ id = 'openai/m', base_url = '{url}' }}]"));
    fleet.submit().exits(2).says("base_url");
    lab.grid(&format!("models = [{{ id = 'openai/{url}', extra = {{ api_base = '{url}' }} }}]"));
    fleet.client("run grid.toml --out out --name ../../escape").exits(0);
    assert_eq!((provider.count(), elsewhere.count()), (1, 0));
    lab.grid("models = ['exec/touch started']");
    fleet.client("run grid.toml --out other --wait-seconds 1").exits(3).says("no worker");
    assert!(
        lab.files()
            .iter()
            .all(|file| !file.ends_with("started") && !file.to_string_lossy().contains("escape"))
    );
}
