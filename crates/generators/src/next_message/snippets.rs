//! Finds the exchanges between two people, and what was said before each.

use jiff::{SignedDuration, civil::DateTime};

use super::{
    Item, Message, Settings,
    discord::{Channel, Row},
};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(1);
const FEWEST_MESSAGES: usize = 6;
const MOST_MESSAGES: usize = 10;

/// A row's time, channel and place in it, which is also the order of all rows.
type Place = (DateTime, usize, usize);

pub fn items<'a>(channels: &'a [Channel], settings: &'a Settings) -> impl Iterator<Item = Item> {
    let mut pool: Vec<Place> = Vec::new();
    for (number, channel) in channels.iter().enumerate() {
        pool.extend(
            channel.rows.iter().enumerate().map(|(index, row)| (row.at.utc, number, index)),
        );
    }
    pool.sort_unstable();
    let snippets = channels.iter().enumerate().flat_map(|(number, channel)| {
        let exchanges =
            windows(&channel.rows).into_iter().filter(|w| is_exchange(&channel.rows, w));
        exchanges.map(move |window| (number, window))
    });
    snippets.filter_map(move |(number, window)| {
        let Channel { name, rows } = &channels[number];
        let (target, context) = window.split_last()?;
        let earlier = earlier(&pool, (rows[*target].at.utc, number, *target), &window, settings);
        let in_channel = |(_, channel, index): &Place| {
            let Channel { name, rows } = &channels[*channel];
            Message { channel: Some(name.clone()), ..message(&rows[*index]) }
        };
        Some(Item {
            extended_context: earlier.iter().map(in_channel).collect(),
            context: context.iter().map(|index| message(&rows[*index])).collect(),
            target: message(&rows[*target]),
            distractors: Vec::new(),
            target_author_profile: None,
            channel: name.clone(),
        })
    })
}

fn message(row: &Row) -> Message {
    let date = row.at.local.strftime("%Y-%m-%d %H:%M:%S").to_string();
    Message { author: row.author.clone(), content: row.content.clone(), date, channel: None }
}

fn is_link(content: &str) -> bool {
    let content = content.trim();
    let is_address = content.starts_with("http://") || content.starts_with("https://");
    is_address && !content.contains(char::is_whitespace)
}

/// Runs of messages with no long pause, as indexes. They do not overlap.
fn windows(rows: &[Row]) -> Vec<Vec<usize>> {
    let said: Vec<usize> =
        (0..rows.len()).filter(|index| !is_link(&rows[*index].content)).collect();
    let follows =
        |a: &usize, b: &usize| rows[*b].at.utc.duration_since(rows[*a].at.utc) < LONGEST_PAUSE;
    said.chunk_by(follows).flat_map(|run| run.chunks(MOST_MESSAGES)).map(Vec::from).collect()
}

/// Two people, who somewhere take two turns each, starting with the one who opened.
fn is_exchange(rows: &[Row], window: &[usize]) -> bool {
    let authors: Vec<&str> = window.iter().map(|index| &*rows[*index].author).collect();
    let Some(&opener) = authors.first() else { return false };
    let Some(&other) = authors.iter().find(|author| **author != opener) else { return false };
    authors.len() >= FEWEST_MESSAGES
        && authors.iter().all(|author| [opener, other].contains(author))
        && authors.windows(4).any(|turns| turns == [opener, other, opener, other])
}

/// The latest rows of any channel before the target, other than the snippet's own.
fn earlier(pool: &[Place], target: Place, snippet: &[usize], settings: &Settings) -> Vec<Place> {
    let (time, own_channel, target_index) = target;
    let reach = SignedDuration::from_hours(settings.context_hours.into());
    let until = pool.partition_point(|(at, ..)| *at <= time);
    let recent =
        pool[..until].iter().rev().take_while(|(at, ..)| time.duration_since(*at) <= reach);
    // Where times are equal, only the order of one channel's rows tells what came first.
    let before = recent.filter(|(at, channel, index)| match *channel == own_channel {
        true => *index < target_index && !snippet.contains(index),
        false => *at < time,
    });
    let mut places: Vec<Place> = before.take(settings.context_length).copied().collect();
    places.reverse();
    places
}
