//! Bedrock's and Vertex AI's addresses and credentials. These are looked for when a call needs them,
//! and again before they expire.

mod context;
mod login;

use evalsweep_core::{Failure, provider::Provider};

use reqsign_aws_v4 as aws;
use reqsign_core::{Context, ProvideCredential, SignRequest, Signer, SigningCredential};
use reqsign_google as google;
use reqwest::{Request, Url, header::HeaderValue};

use self::{context::PassingFault, login::Login};
use crate::{
    SetupError,
    http::{self, Env},
};

const AWS_REGION: &[&str] = &["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME"];
const PROJECT: &[&str] = &["VERTEXAI_PROJECT", "GOOGLE_CLOUD_PROJECT"];
const LOCATION: &[&str] = &["VERTEXAI_LOCATION", "GOOGLE_CLOUD_LOCATION"];
const GOOGLE_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
/// Lets the machine's metadata service be asked.
const METADATA: &str = "EVALSWEEP_CLOUD_METADATA";

pub(crate) struct Credentials(Cloud);

enum Cloud {
    Aws(Login<aws::Credential>),
    Google(Login<google::Credential>),
}

fn login<K: SigningCredential>(
    env: &Env,
    source: impl ProvideCredential<Credential = K>,
    signing: impl SignRequest<Credential = K>,
) -> Login<K> {
    let fault = PassingFault::default();
    let context = context::new(env, may_ask_metadata(env), fault.clone());
    Login::new(Signer::new(context.clone(), source, signing), context, fault)
}

/// Bedrock's address, and the credentials for a user who has no API key.
pub(crate) fn bedrock(
    provider: &Provider,
    env: &Env,
) -> Result<(Url, Option<Credentials>), SetupError> {
    let region = name_in(env, AWS_REGION)?.ok_or_else(|| missing(provider, AWS_REGION))?;
    let base = address(provider, env, format!("https://bedrock-runtime.{region}.amazonaws.com"))?;
    if http::variable(env, provider.key_variables).is_some() {
        return Ok((base, None));
    }
    let chain = aws::DefaultCredentialProvider::builder();
    let chain = if may_ask_metadata(env) { chain } else { chain.no_imds().no_ecs() };
    let signing = aws::RequestSigner::new("bedrock", region)
        .with_percent_encoding_mode(aws::PercentEncodingMode::Double);
    Ok((base, Some(Credentials(Cloud::Aws(login(env, chain.build(), signing))))))
}

/// The address is that of the project's publishers.
pub(crate) fn vertex(
    provider: &Provider,
    env: &Env,
) -> Result<(Url, Option<Credentials>), SetupError> {
    let project = name_in(env, PROJECT)?.ok_or_else(|| missing(provider, PROJECT))?;
    let location = name_in(env, LOCATION)?.unwrap_or("global");
    let host = match location {
        "global" => "aiplatform".to_owned(),
        "us" | "eu" => format!("aiplatform.{location}.rep"),
        region => format!("{region}-aiplatform"),
    };
    let mut base = address(provider, env, format!("https://{host}.googleapis.com"))?;
    if !matches!(http::last_segment(&base), Some("v1" | "v1beta1")) {
        base = http::joined(&base, &["v1"]);
    }
    let base = http::joined(&base, &["projects", project, "locations", location, "publishers"]);
    let source = GoogleLogin { may_ask_metadata: may_ask_metadata(env) };
    Ok((
        base,
        Some(Credentials(Cloud::Google(login(
            env,
            source,
            google::RequestSigner::new("aiplatform"),
        )))),
    ))
}

fn may_ask_metadata(env: &Env) -> bool {
    matches!(http::variable(env, &[METADATA]), Some((_, "1" | "true")))
}

fn missing(provider: &Provider, variables: &[&str]) -> SetupError {
    SetupError::MissingAddress { endpoint: provider.name.into(), variable: variables[0].into() }
}

/// It becomes part of an address, to which credentials are sent.
fn name_in<'a>(env: &'a Env, variables: &[&'a str]) -> Result<Option<&'a str>, SetupError> {
    match http::variable(env, variables) {
        Some((variable, name)) if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            let reason = "it may hold only letters, digits and `-`".into();
            Err(SetupError::Variable { variable: variable.into(), reason })
        }
        found => Ok(found.map(|(_, name)| name)),
    }
}

fn address(provider: &Provider, env: &Env, usual: String) -> Result<Url, SetupError> {
    let (variable, address) =
        http::variable(env, provider.address_variables).unwrap_or(("", &usual));
    http::parse_url(address)
        .map_err(|reason| SetupError::Variable { variable: variable.into(), reason })
}

impl Credentials {
    /// Returns what must not appear in a message.
    pub async fn sign(&self, request: &mut Request) -> Result<Vec<String>, Failure> {
        let unsigned = ::http::Request::builder()
            .method(request.method())
            .uri(request.url().as_str())
            .body(());
        let (mut head, ()) = unsigned.map_err(Failure::malformed)?.into_parts();
        head.headers = request.headers().clone();
        match &self.0 {
            Cloud::Aws(login) => {
                let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
                let hash =
                    HeaderValue::try_from(context::hex_sha256(body)).map_err(Failure::malformed)?;
                head.headers.insert("x-amz-content-sha256", hash);
                login.sign(&mut head).await?
            }
            Cloud::Google(login) => login.sign(&mut head).await?,
        }
        let secrets = ["authorization", "x-amz-security-token"]
            .map(|name| head.headers.get(name)?.to_str().ok());
        let secrets = secrets
            .into_iter()
            .flatten()
            .map(|it| it.trim_start_matches("Bearer ").to_owned())
            .collect();
        *request.headers_mut() = head.headers;
        Ok(secrets)
    }

    /// Another tool may have renewed a file whose keys state no expiry.
    pub fn forget(&self) {
        match &self.0 {
            Cloud::Aws(login) => login.forget(),
            Cloud::Google(login) => login.forget(),
        }
    }

    pub fn advice(&self) -> String {
        let usual = match self.0 {
            Cloud::Aws(_) => "check AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID or AWS_PROFILE",
            Cloud::Google(_) => {
                "check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`"
            }
        };
        format!("{usual}; the machine's own role is used only with {METADATA}=1")
    }
}

/// Google's usual order, except that a file which is named but unusable is an error.
#[derive(Debug)]
struct GoogleLogin {
    may_ask_metadata: bool,
}

impl ProvideCredential for GoogleLogin {
    type Credential = google::Credential;

    async fn provide_credential(
        &self,
        context: &Context,
    ) -> reqsign_core::Result<Option<Self::Credential>> {
        let variable = |name| context.env_var(name).filter(|path| !path.is_empty());
        // Where gcloud keeps it, which is not where XDG_CONFIG_HOME says.
        let folder =
            variable("CLOUDSDK_CONFIG").or_else(|| Some(variable("HOME")? + "/.config/gcloud"));
        let of_gcloud = folder.map(|folder| folder + "/application_default_credentials.json");
        let Some(path) =
            variable(GOOGLE_FILE).or(of_gcloud.filter(|path| std::path::Path::new(path).exists()))
        else {
            return match self.may_ask_metadata {
                true => {
                    google::VmMetadataCredentialProvider::new().provide_credential(context).await
                }
                false => Ok(None),
            };
        };
        let found =
            google::FileCredentialProvider::new(path.clone()).provide_credential(context).await?;
        let Some(account) = found.as_ref().and_then(|it| it.service_account.clone()) else {
            return Ok(found);
        };
        let file: serde_json::Value =
            serde_json::from_slice(&context.file_read(&path).await?).unwrap_or_default();
        let exchange = google::ServiceAccountTokenCredentialProvider::new(account);
        match file["token_uri"].as_str() {
            Some(issuer) => exchange.with_token_uri(issuer)?.provide_credential(context).await,
            None => exchange.provide_credential(context).await,
        }
    }
}
