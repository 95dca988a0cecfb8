//! Next-message prediction: snippets of a real chat, each with a profile and three decoys.

mod dates;
mod discord;
mod existing;
mod pseudonyms;
mod snippets;

use std::path::{Path, PathBuf};

use evalsweep_core::Grid;
use evalsweep_grid::GeneratorSettings;
use evalsweep_results::AtomicFile;
use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    Error, Report, Result,
    ask::{Ask, Asker, DistinctList, Step, lines},
    card::choice_baselines,
    error::within,
    recipe::{About, Jobs, Recipe},
    rng::SeededRng,
    schema::{list, object, text},
};
use dates::DateOrder;

const FILE: &str = "dataset.json";
const DECOYS: usize = 3;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    #[serde(skip_serializing)]
    input: Option<PathBuf>,
    seed: u64,
    /// The most earlier messages that an item has.
    context_length: usize,
    context_hours: u32,
    pseudonyms: bool,
    date_order: Option<DateOrder>,
    max_items: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            input: None,
            seed: 0,
            context_length: 50,
            context_hours: 48,
            pseudonyms: true,
            date_order: None,
            max_items: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message {
    author: String,
    content: String,
    date: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    channel: Option<String>,
}

/// An item in the published format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    extended_context: Vec<Message>,
    context: Vec<Message>,
    target: Message,
    distractors: Vec<String>,
    /// Unset where there are no earlier messages to write one from.
    target_author_profile: Option<String>,
    channel: String,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    seed: u64,
    /// Without its profile, and with decoys only if it is a copy.
    item: Item,
}

pub struct NextMessage;

impl Recipe for NextMessage {
    const ABOUT: About = About {
        name: "next-message",
        title: "Next-message prediction",
        jobs: "snippets",
        description: "Each item is an exchange between two people, with the message that came \
                      next and decoys. The messages come from a chat export, so publish them only \
                      with their authors' consent. A model wrote the decoys and the profiles.",
        outputs: &[FILE],
        renamed: &[("files_dir", "input"), ("window_size", "context_length")],
        ignored: "",
        takes_validators: false,
    };
    type Job = Job;
    type Made = Item;

    fn plan(settings: &GeneratorSettings, _: &Grid) -> Result<Jobs<Job>> {
        let settings: Settings = settings.read()?;
        within("context_hours", settings.context_hours, 1..=1_000_000)?;
        within("max_items", settings.max_items.unwrap_or(1), 1..=1_000_000)?;
        let problem = "none is given; pass --input with a folder of Discord exports".to_owned();
        let input = settings.input.as_deref().ok_or(Error::Setting { key: "input", problem })?;
        let mut warnings = Vec::new();
        let (mut items, authors) = read_items(input, &settings, &mut warnings)?;
        if settings.pseudonyms {
            pseudonyms::apply(&mut items, &authors).map_err(|cause| Error::input(input, cause))?;
        }
        let jobs = items.into_iter().map(|item| Job { seed: settings.seed, item }).collect();
        Ok(Jobs { jobs, settings: json!(settings), warnings })
    }

    async fn make(Job { seed, item }: &Job, asker: &Asker<'_>) -> Step<Item> {
        let (rng, mut made) = (SeededRng::new(*seed), item.clone());
        if item.distractors.is_empty() {
            made.distractors = decoys(item, &rng, asker).await?;
        }
        let profile = (!item.extended_context.is_empty()).then(|| profile(item, &rng, asker));
        made.target_author_profile = OptionFuture::from(profile).await.transpose()?;
        Ok(made)
    }

    fn write(dir: &Path, _: &str, made: impl Iterator<Item = Result<Item>>) -> Result<Report> {
        let items = made.collect::<Result<Vec<Item>>>()?;
        let path = AtomicFile::write_json(dir, FILE, &items)?;
        let alone = items.iter().filter(|item| item.extended_context.is_empty()).count();
        let options = items.first().map(|item| item.distractors.len() + 1);
        Ok(Report {
            is_empty: items.is_empty(),
            counts: vec![
                ("items", items.len() as u64),
                ("items with no earlier messages, and so no profile", alone as u64),
            ],
            baselines: options.map_or(Ok(Vec::new()), |count| choice_baselines(&path, count))?,
            configs: vec![("default".into(), FILE.into())],
            ..Report::default()
        })
    }
}

/// The items, and everyone who wrote in the input, in order of appearance.
fn read_items(
    input: &Path,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<(Vec<Item>, Vec<String>)> {
    let most = settings.max_items.unwrap_or(usize::MAX);
    if let Some(file) = existing::find(input) {
        let mut items = existing::read(&file, settings.context_length)?;
        let messages = items.iter().flat_map(Item::messages);
        let authors = pseudonyms::authors(messages.map(|message| &*message.author));
        items.truncate(most);
        return Ok((items, authors));
    }
    let channels = discord::read(input, settings.date_order, warnings)?;
    let items: Vec<Item> = snippets::items(&channels, settings).take(most).collect();
    if items.is_empty() {
        let problem = "it has no snippet: a run of 6 to 10 messages in which two people take \
                       turns, with less than an hour between messages";
        return Err(Error::input(input, problem));
    }
    let rows = channels.iter().flat_map(|channel| &channel.rows);
    Ok((items, pseudonyms::authors(rows.map(|row| &*row.author))))
}

impl Item {
    fn messages(&self) -> impl Iterator<Item = &Message> {
        self.extended_context.iter().chain(&self.context).chain([&self.target])
    }
}

fn transcript(messages: &[Message]) -> String {
    lines(messages.iter().map(|message| format!("{}: {}", message.author, message.content)))
}

async fn decoys(item: &Item, rng: &SeededRng, asker: &Asker<'_>) -> Step<Vec<String>> {
    #[derive(Deserialize)]
    struct Reply {
        decoys: Vec<String>,
    }
    let Message { author, content, .. } = &item.target;
    let words = content.split_whitespace().count().max(content.len() / 12).max(1);
    let prompt = format!(
        "Here is part of a chat.\n\n<chat>\n{}\n</chat>\n\n{author} wrote next:\n\n<real>\n{content}\n\
         </real>\n\nFor a quiz, write {DECOYS} decoys: messages that {author} might have sent \
         instead. Each follows on from the chat, makes a point of its own and does not reword the \
         real message. Match its spelling, capitals, punctuation and use of emoji. It has {words} \
         words; keep each decoy close to that, some a little shorter and some a little longer.",
        transcript(&item.context),
    );
    let ask =
        Ask { name: "decoys", prompt, schema: object([("decoys", list(DECOYS, text(words)))]) };
    let label = format!("{author}: ");
    let mut distinct_list = DistinctList::new(DECOYS..=DECOYS, [content]);
    let check = |Reply { decoys }| {
        let unlabelled = |decoy: &String| decoy.strip_prefix(&label).unwrap_or(decoy).to_owned();
        distinct_list
            .add("decoys and the real message", decoys.iter().map(unlabelled), |decoy| decoy)
    };
    asker.checked(rng, ask, check).await
}

/// Sees neither the snippet nor the options.
async fn profile(item: &Item, rng: &SeededRng, asker: &Asker<'_>) -> Step<String> {
    #[derive(Deserialize)]
    struct Reply {
        profile: String,
    }
    let author = &item.target.author;
    let prompt = format!(
        "<chat>\n{}\n</chat>\n\nFrom this chat, describe {author} and nobody else, in about 120 \
         words, for a reader who must guess what {author} writes next. Cover way of writing, \
         character and knowledge, interests and opinions, dealings with the others, background, \
         and habits in replying. Say only what the chat shows.",
        transcript(&item.extended_context),
    );
    let ask = Ask { name: "profile", prompt, schema: object([("profile", text(120))]) };
    asker.checked(rng, ask, |Reply { profile }| Ok(profile)).await
}
