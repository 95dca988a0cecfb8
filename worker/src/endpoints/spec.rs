//! The value of an `--endpoint` flag.

use std::{fmt, str::FromStr};

use evalsweep_programs::CommandLine;
use evalsweep_providers::{SetupError, http};
use reqwest::Url;

/// `NAME=URL` for an OpenAI-compatible server, or `NAME=exec:COMMAND` for a program.
#[derive(Clone, PartialEq)]
pub struct EndpointSpec {
    pub name: String,
    pub(crate) target: Target,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Target {
    Server(Url),
    Program(CommandLine),
}

impl FromStr for EndpointSpec {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        };
        let Some((name, target)) = text.trim().split_once('=').filter(|(name, _)| is_name(name))
        else {
            let reason = "write NAME=URL, such as vllm=http://127.0.0.1:8000/v1, or \
                          NAME=exec:COMMAND; a name holds letters, digits, `_`, `-` and `.`";
            // What follows may hold a password.
            let name = text.split([':', '=']).next().unwrap_or_default();
            return Err(SetupError::Spec { name: name.into(), reason: reason.into() });
        };
        let target = match target.strip_prefix("exec:") {
            _ if matches!(name, "baseline" | "recorded") => {
                Err("that name is built in; choose another".into())
            }
            Some(command) => command_line(command).map(Target::Program),
            None => http::parse_url(target).map(Target::Server),
        };
        match target {
            Ok(target) => Ok(Self { name: name.into(), target }),
            Err(reason) => Err(SetupError::Spec { name: name.into(), reason }),
        }
    }
}

fn command_line(command: &str) -> Result<CommandLine, String> {
    let mut words = shlex::split(command).ok_or("its command has an unclosed quote")?.into_iter();
    let program = words.next().ok_or("give a command after `exec:`")?;
    Ok(CommandLine { program, arguments: words.collect() })
}

/// Leaves out passwords and arguments, since configuration gets logged.
impl fmt::Debug for EndpointSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Server(url) => write!(f, "{}={}", self.name, http::shown(url)),
            Target::Program(command) => write!(f, "{}=exec:{}", self.name, command.program),
        }
    }
}
