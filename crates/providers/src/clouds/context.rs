//! What the credential chains may touch: the given variables, files, our HTTP client and ring.

use parking_lot::Mutex;
use std::{net::IpAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use evalsweep_core::provider::KeyHeader;
use reqsign_core::{Context, Error, HttpSend, Result, StaticEnv, crypto::CryptoProvider};
use ring::{digest, hmac, rand::SystemRandom, signature};
use rustls::pki_types::{PrivatePkcs8KeyDer, pem::PemObject};

use crate::http::{Env, Remote};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Why the latest request to a token service failed, if it may not the next time.
pub(super) type PassingFault = Arc<Mutex<Option<String>>>;

pub(super) fn new(env: &Env, may_ask_metadata: bool, fault: PassingFault) -> Context {
    Context::new()
        .with_env(StaticEnv { home_dir: env.get("HOME").map(Into::into), envs: env.clone() })
        .with_file_read(reqsign_file_read_tokio::TokioFileRead)
        .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
        .with_http_send(Http { env: env.clone(), may_ask_metadata, fault })
        .with_crypto(Ring)
}

struct Http {
    env: Env,
    fault: PassingFault,
    may_ask_metadata: bool,
}

/// The variables hold keys.
impl std::fmt::Debug for Http {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Http")
    }
}

impl HttpSend for Http {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let request = reqwest::Request::try_from(request)
            .map_err(|_| Error::request_invalid("a bad address"))?;
        let is_metadata = is_metadata(request.url().host_str().unwrap_or_default());
        // A profile or a credential file can name it too.
        if is_metadata && !self.may_ask_metadata {
            return Err(Error::config_invalid("the metadata service may not be asked"));
        }
        let proxies = if is_metadata { &Env::new() } else { &self.env };
        let remote = Remote::new(request.url().clone(), proxies, &[], KeyHeader::Bearer);
        let remote = remote.map_err(|error| Error::config_invalid(error.to_string()))?;
        let answer = remote.send(request, TIMEOUT).await;
        let issuer = crate::http::shown(&remote.base);
        *self.fault.lock() = match &answer {
            Ok(answer) if matches!(answer.status, 429 | 500..) => {
                Some(format!("{issuer} answered HTTP {}", answer.status))
            }
            // Off a cloud, nothing answers at the metadata address.
            Err(error) if !is_metadata => Some(format!("{issuer}: {error}")),
            _ => None,
        };
        let answer =
            answer.map_err(|error| Error::unexpected(error.message).set_retryable(true))?;
        let mut response =
            http::Response::builder().status(answer.status).body(Bytes::from(answer.body))?;
        *response.headers_mut() = answer.headers;
        Ok(response)
    }
}

fn is_metadata(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.segments()[..2] == [0xfd00, 0xec2],
        Err(_) => host.trim_end_matches('.') == "metadata.google.internal",
    }
}

pub(super) fn hex_sha256(bytes: &[u8]) -> String {
    digest::digest(&digest::SHA256, bytes)
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[derive(Debug)]
struct Ring;

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(|_| Error::unexpected("a digest of another size"))
}

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let unusable = || Error::credential_invalid("the private key is no PKCS#8 RSA key");
        let key = PrivatePkcs8KeyDer::from_pem_slice(pem).map_err(|_| unusable())?;
        let key =
            signature::RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).map_err(|_| unusable())?;
        let mut signed = vec![0; key.public().modulus_len()];
        key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signed)
            .map_err(|_| unusable())?;
        Ok(signed)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn metadata_services_are_known_by_their_addresses() {
        let hosts = [
            "169.254.169.254",
            "[fd00:ec2::254]",
            "metadata.google.internal",
            "127.0.0.1",
            "sts.amazonaws.com",
        ];
        assert_eq!(hosts.map(super::is_metadata), [true, true, true, false, false]);
    }
}
