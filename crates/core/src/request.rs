//! What a unit asks for, and the key that the reply is stored under.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Digest, Hasher, History, Native, Role};

#[derive(Debug, Clone)]
pub struct Request {
    pub role: Role,
    pub payload: Payload,
    /// Tells apart samples of one prompt. A call that units share, such as a summary, uses 0.
    pub sample: u64,
    /// Counts the replies that the unit rejected, so that a bad one is not replayed for ever.
    pub attempt: u32,
    /// It is never sent in a provider batch, where an agent would wait a day for each turn.
    pub live: bool,
    /// For a program's line: a hash of the grid's models that it may call.
    pub callees: Option<Digest>,
}

#[derive(Debug, Clone)]
pub enum Payload {
    Chat(Chat),
    /// Asks for one vector for each text.
    Embedding(Vec<String>),
    Program(ProgramLine),
    /// One that a program makes itself, through its gateway.
    Native(Native),
}

#[derive(Debug, Clone, Default)]
pub struct Chat {
    pub messages: Vec<Message>,
    /// Asks for JSON of this shape in place of free text.
    pub schema: Option<Schema>,
    /// An output cap in place of the model's.
    pub max_tokens: Option<u32>,
    /// The prompt's size as the model has counted it before, by which a cap is fitted to a window.
    pub prompt_tokens: Option<u32>,
    /// Stop sequences besides the model's own.
    pub stop: Vec<String>,
    pub material: Option<Material>,
}

impl From<Vec<Message>> for Chat {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

/// What a user's own program is asked when it is a context mode, a scorer or a dataset.
#[derive(Debug, Clone)]
pub enum ProgramLine {
    /// Asks what the program remembers of the history that bears on the question.
    Context {
        question: String,
        history: History,
        /// It is in no key.
        cluster: String,
    },
    /// Asks for the score of a reply. `row` is the item as the dataset has it.
    Score { question: String, reply: String, expected: Value, row: Value },
    /// Asks for a dataset's items.
    Items { args: Value },
    /// Asks that one of them be run and scored. `version` and `hash` are the dataset's and the item's,
    /// as they were listed.
    Run { item: Value, args: Value, version: Value, hash: Value },
}

impl ProgramLine {
    /// The members of the line that the program reads, apart from the history itself.
    pub fn members(&self) -> Value {
        match self {
            Self::Context { question, history, .. } => {
                // The call's key covers the history through this, and a program can cache by it.
                let hash = hash_history(&mut Hasher::new("history"), history).to_string();
                json!({"kind": "context", "question": question, "history_hash": hash})
            }
            Self::Score { question, reply, expected, row } => json!({
                "kind": "score", "question": question, "reply": reply, "expected": expected, "row": row, }),
            Self::Items { args } => json!({"kind": "items", "args": args}),
            Self::Run { item, args, version, hash } => {
                json!({"kind": "run", "item": item, "args": args, "version": version, "hash": hash})
            }
        }
    }
}

fn hash_history(hasher: &mut Hasher, history: &History) -> Digest {
    for block in history {
        hasher.text(&block.text).json(&(block.kind, &block.fields, &block.entries));
    }
    hasher.finish()
}

/// A JSON schema in the strict subset: every property required, and no others allowed.
#[derive(Debug, Clone)]
pub struct Schema {
    pub name: String,
    pub schema: Value,
}

/// What the prompt was made of, for a user's own program. It holds no label.
#[derive(Debug, Clone, Default)]
pub struct Material {
    /// As much of the history as the context mode allows.
    pub history: History,
    pub question: String,
    /// Whether the messages hold the history too. An agent's do not.
    pub is_in_prompt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

impl Speaker {
    pub fn named(role: &str) -> Option<Self> {
        match role.to_lowercase().as_str() {
            "system" | "developer" => Some(Self::System),
            "user" | "human" => Some(Self::User),
            "assistant" => Some(Self::Assistant),
            _ => None,
        }
    }
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
        }
    }
}

/// A message's text is its parts put together, with nothing between them.
#[derive(Debug, Clone)]
pub struct Message {
    pub speaker: Speaker,
    pub parts: Vec<Part>,
}

#[derive(Debug, Clone)]
pub struct Part {
    pub text: Arc<str>,
    /// Set where the prompt up to this part's end holds the item's first so many blocks and
    /// nothing else that is particular to the item: a place where a prompt cache can be marked.
    pub blocks: Option<u32>,
}

impl<T: Into<Arc<str>>> From<T> for Part {
    fn from(text: T) -> Self {
        Self { text: text.into(), blocks: None }
    }
}

impl Message {
    pub fn new(speaker: Speaker, text: impl Into<Arc<str>>) -> Self {
        Self { speaker, parts: vec![Part::from(text)] }
    }

    pub fn user(text: impl Into<Arc<str>>) -> Self {
        Self::new(Speaker::User, text)
    }

    pub fn pieces(&self) -> impl Iterator<Item = &str> + Clone {
        self.parts.iter().map(|part| &*part.text)
    }

    pub fn text(&self) -> String {
        self.pieces().collect()
    }
}

impl Request {
    pub fn chat(role: Role, chat: impl Into<Chat>) -> Self {
        Self {
            role,
            payload: Payload::Chat(chat.into()),
            sample: 0,
            attempt: 0,
            live: false,
            callees: None,
        }
    }

    pub fn embedding(texts: Vec<String>) -> Self {
        let payload = Payload::Embedding(texts);
        Self { role: Role::Embedder, payload, sample: 0, attempt: 0, live: true, callees: None }
    }

    pub fn program(role: Role, line: ProgramLine) -> Self {
        Self {
            role,
            payload: Payload::Program(line),
            sample: 0,
            attempt: 0,
            live: true,
            callees: None,
        }
    }

    pub fn as_chat(&self) -> Option<&Chat> {
        if let Payload::Chat(chat) = &self.payload { Some(chat) } else { None }
    }

    /// Empty unless it is a chat.
    pub fn messages(&self) -> &[Message] {
        self.as_chat().map_or(&[], |chat| &chat.messages)
    }

    pub fn schema(&self) -> Option<&Schema> {
        self.as_chat()?.schema.as_ref()
    }

    /// The output cap for each sample, where that is not the model's.
    pub fn max_tokens(&self) -> Option<u32> {
        if let Payload::Native(native) = &self.payload {
            native.cap
        } else {
            self.as_chat()?.max_tokens
        }
    }

    /// The same for all of its samples together.
    pub fn output_cap(&self) -> Option<u32> {
        let samples =
            if let Payload::Native(native) = &self.payload { native.samples() } else { 1 };
        Some(self.max_tokens()?.saturating_mul(samples))
    }

    /// The same request under the model's own cap.
    pub fn uncapped(&self) -> Self {
        let mut request = self.clone();
        if let Payload::Chat(chat) = &mut request.payload {
            chat.max_tokens = None;
        }
        request
    }

    pub fn material(&self) -> Option<&Material> {
        self.as_chat()?.material.as_ref()
    }

    pub fn is_embedding(&self) -> bool {
        matches!(
            self.payload,
            Payload::Embedding(_) | Payload::Native(Native { api: crate::Api::Embeddings, .. })
        )
    }

    /// Whether it scores an answer that the tested model has already given.
    pub fn is_grading(&self) -> bool {
        self.role == Role::Judge
            || matches!(self.payload, Payload::Program(ProgramLine::Score { .. }))
    }

    /// The request for a person to read, as headings and texts.
    pub fn sections(&self) -> Vec<(&'static str, String)> {
        match &self.payload {
            Payload::Chat(chat) => {
                chat.messages.iter().map(|it| (it.speaker.name(), it.text())).collect()
            }
            Payload::Embedding(texts) => {
                texts.iter().map(|text| ("text to embed", text.clone())).collect()
            }
            Payload::Program(line) => vec![("line", line.members().to_string())],
            Payload::Native(native) => vec![("request", native.latest_turns())],
        }
    }

    /// The size of all that a model will read.
    pub fn bytes(&self) -> u64 {
        let bytes: usize = match &self.payload {
            Payload::Chat(Chat { messages, schema, .. }) => {
                let text: usize = messages.iter().flat_map(Message::pieces).map(str::len).sum();
                text + schema.as_ref().map_or(0, |it| it.schema.to_string().len())
            }
            Payload::Embedding(texts) => texts.iter().map(String::len).sum(),
            Payload::Program(ProgramLine::Context { question, history, .. }) => {
                question.len() + history.iter().map(|block| block.text.len()).sum::<usize>()
            }
            Payload::Program(line) => line.members().to_string().len(),
            Payload::Native(native) => native.bytes(),
        };
        bytes as u64
    }

    /// What its reply is stored under, given the model's [`crate::Model::identity`].
    ///
    /// Users' paid replies are found by this hash, so what goes into it can never change. That is
    /// why the texts of every payload are hashed as if they were a user's messages.
    pub fn key(&self, model: Digest) -> Digest {
        let (mut hasher, user) = (Hasher::new("call"), Speaker::User.name());
        hasher.digest(model).number(self.sample).number(self.attempt.into());
        match &self.payload {
            Payload::Chat(Chat { messages, schema, max_tokens, stop, .. }) => {
                match schema {
                    Some(schema) => hasher.text("json").json(&schema.schema),
                    None => hasher.text("text"),
                };
                if let Some(cap) = *max_tokens {
                    hasher.text("cap").number(cap.into());
                }
                hasher.number(stop.len() as u64);
                for stop in stop {
                    hasher.text(stop);
                }
                for message in messages {
                    hasher.text(message.speaker.name()).joined(message.pieces());
                }
            }
            Payload::Embedding(texts) => {
                hasher.text("embeddings").number(0);
                for text in texts {
                    hasher.text(user).text(text);
                }
            }
            Payload::Program(line) => {
                hasher.text("text").number(0).text(user).text(&line.members().to_string());
            }
            Payload::Native(native) => _ = hasher.text("native").digest(native.digest),
        }
        hasher.finish()
    }

    /// What [`Self::key`] becomes for a program that may call the grid's models, or that is tested and
    /// is sent a history which the messages do not hold.
    pub fn program_key(&self, key: Digest) -> Option<Digest> {
        if let Some(callees) = self.callees {
            return Some(Hasher::new("line with models").digest(key).digest(callees).finish());
        }
        let Material { history, question, .. } = self.material().filter(|it| !it.is_in_prompt)?;
        Some(hash_history(Hasher::new("call to a program").digest(key).text(question), history))
    }
}
