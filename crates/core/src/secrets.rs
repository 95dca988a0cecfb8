//! Keeps keys and passwords out of what other programs print.

use crate::pattern;

/// A shorter value is a placeholder, and removing it would garble the text.
const SHORTEST: usize = 6;
const MASK: &str = "[key]";

pattern!(SECRET_NAME, r"(?i)(KEY|TOKEN|SECRET|PASSWORD|PASSWD)(_|$)");
pattern!(URL_PASSWORD, r"(://[^/:@\s]*:)([^@\s]+)@");

pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those in this process's variables, and in `more`.
    pub fn of_environment<'a>(more: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let own = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let more = more.into_iter().map(|(name, value)| (name.clone(), value.clone()));
        let secret = |(name, value): (String, String)| match URL_PASSWORD.captures(&value) {
            Some(url) => Some(url[2].to_owned()),
            None => SECRET_NAME.is_match(&name).then(|| value.trim().to_owned()),
        };
        let mut secrets =
            Vec::from_iter(own.chain(more).filter_map(secret).filter(|it| it.len() >= SHORTEST));
        // One may be part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub fn mask(&self, text: &str) -> String {
        let text = URL_PASSWORD.replace_all(text, format!("${{1}}{MASK}@")).into_owned();
        self.0.iter().fold(text, |text, secret| text.replace(secret, MASK))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_passwords_go_wherever_their_names_say_so() {
        let variables = [
            ("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key"),
            ("AWS_ACCESS_KEY_ID", "access-id"),
            ("PGPASSWORD", "postgres-word"),
            ("STORE", "redis://:redis-word@host"),
            ("MAX_TOKENS", "1000000"),
        ];
        let variables =
            std::collections::HashMap::from(variables.map(|(a, b)| (a.into(), b.into())));
        let text = "bedrock-key access-id postgres-word redis-word 1000000 https://me:other@host";
        assert_eq!(
            Secrets::of_environment(&variables).mask(text),
            "[key] [key] [key] [key] 1000000 https://me:[key]@host"
        );
    }
}
