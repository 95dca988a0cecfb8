//! Synthetic datasets in HorizonBench's format.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use serde_json::json;

const WORDS: [&str; 16] = [
    "garden",
    "train",
    "recipe",
    "\"quote\"",
    "winter",
    "plan",
    "letter",
    "budget",
    "river",
    "song",
    "maybe",
    "tomorrow",
    "short",
    "list",
    "the",
    "and",
];

/// Row `n` is a cut of user `n % users`, and only its right option holds `right#n#`.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub users: usize,
    pub items_per_user: usize,
    /// The sessions that all of a user's items share. Each further cut adds one.
    pub sessions: usize,
    /// A session's exchanges, of about 150 bytes each.
    pub exchanges: usize,
}

fn prose(seed: usize, words: usize) -> String {
    let mut state = seed as u64;
    let word = |_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        WORDS[(state >> 60) as usize]
    };
    (0..words).map(word).collect::<Vec<_>>().join(" ")
}

impl Horizon {
    /// Items of about 2 KB that share nothing.
    pub fn short(items: usize) -> Self {
        Self { users: items, items_per_user: 1, sessions: 2, exchanges: 4 }
    }

    /// Twelve items of about 650 KB for each user, as in the real benchmark.
    pub fn long(users: usize) -> Self {
        Self { users, items_per_user: 12, sessions: 150, exchanges: 28 }
    }

    fn session(&self, user: usize, day: usize) -> String {
        let mut text =
            format!("Date: 2026-{:02}-{:02}T10:00:00\n", 1 + day / 28 % 12, 1 + day % 28);
        for turn in 0..self.exchanges {
            let seed = (user * 1000 + day) * 100 + turn;
            text += &format!("User: {}\nAssistant: {}\n", prose(seed, 7), prose(!seed, 14));
        }
        text + &format!("User: note {user}.{day}.\n")
    }

    pub fn write(&self, path: &Path) {
        let mut file = BufWriter::new(File::create(path).expect("a writable dataset"));
        for row in 0..self.users * self.items_per_user {
            let (user, turn) = (row % self.users, row / self.users);
            // The file is not in the order of time.
            let cut = (self.items_per_user - turn + user) % self.items_per_user;
            let sessions: String =
                (0..=self.sessions + cut).map(|day| self.session(user, day)).collect();
            let letters = ["A", "B", "C", "D", "E"];
            let option = |(at, letter): (usize, &&str)| {
                let tag = if at == row % 5 { format!(" right#{row}#") } else { String::new() };
                json!({"letter": letter, "value": letter, "option": prose(row * 5 + at, 8) + &tag})
            };
            let options = json!(letters.iter().enumerate().map(option).collect::<Vec<_>>());
            let item = json!({
                "id": format!("item-{row}"),
                "generator": "synthetic",
                "user_id": format!("synthetic/user_{user}"),
                "conversation": format!("Conversation History:\n{sessions}\n"),
                "correct_letter": letters[row % 5],
                "options": options.to_string(),
                "has_evolved": row % 2 == 0,
                "preference_domain": "tone",
                "distractor_letter": "",
                "preference_evolution": "null",
            });
            writeln!(file, "{item}").expect("room for the dataset");
        }
    }
}
