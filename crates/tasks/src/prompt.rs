//! Lays out a prompt: introduction, history, question. Its wording is part of the stored format.

use std::sync::Arc;

use evalsweep_core::{History, Message, Part, Speaker};
use minijinja::{Value, context};

use crate::{
    history,
    question::{Question, letter, paragraphs},
    template::Template,
};

/// What a context mode lets a model see besides the question.
#[derive(Debug, Default)]
pub struct Context {
    /// The line that announces it.
    pub heading: &'static str,
    pub blocks: History,
    /// Whether the blocks are the item's own, all of them, in their stored order.
    pub is_stored_history: bool,
}

/// The built-in layout, or a dataset's own template.
pub struct Prompt {
    template: Option<Template>,
    /// Whether nothing particular to the item comes before the history.
    history_first: bool,
}

impl Prompt {
    /// Tries a template on two made-up items, so that its mistakes show before any call.
    pub fn new(source: Option<&str>) -> Result<Self, String> {
        let Some(source) = source else { return Ok(Self { template: None, history_first: true }) };
        let template = Template::new(source)?;
        let past = "Someone: something said earlier\n";
        let blocks = vec![Arc::new(history::session([("Someone", "something said earlier")]))];
        let context = Context { heading: "History:", blocks, is_stored_history: true };
        let [first, second] = ["first", "second"].map(|word| {
            let options = vec![word.to_owned(); 5];
            let question = Question { text: word.into(), options, ..Question::default() };
            template.render(&variables(&question, &context, past))
        });
        let (first, second) = (first?, second?);
        if first == second {
            return Err("the template shows neither `question` nor `options`".into());
        }
        let start = |text: &str| text.split_once(past).map(|(start, _)| start.to_owned());
        let history_first = start(&first).is_some() && start(&first) == start(&second);
        Ok(Self { template: Some(template), history_first })
    }

    pub fn history_first(&self) -> bool {
        self.history_first
    }

    pub fn shows(&self, variable: &str) -> bool {
        self.template.as_ref().is_none_or(|template| template.uses(variable))
    }

    /// Whether the template says that it leaves a variable out on purpose.
    pub fn is_without(&self, variable: &str) -> bool {
        self.template
            .as_ref()
            .is_some_and(|it| it.source().contains(&format!("{{# without {variable} #}}")))
    }

    /// All that is sent. A history that was a chat is one again, if it is shown whole.
    pub fn messages(&self, question: &Question, context: &Context) -> Result<Vec<Message>, String> {
        let is_chat =
            question.history_is_chat && context.is_stored_history && self.template.is_none();
        let turns = context.blocks.iter().zip(1..).flat_map(|(block, count)| {
            history::turns(block).zip(1..).map(move |(turn, number)| {
                let (mut turn, is_last) = (turn?, number == block.entries.len());
                turn.parts.iter_mut().for_each(|part| part.blocks = is_last.then_some(count));
                Some(turn)
            })
        });
        let past = is_chat.then(|| turns.collect::<Option<Vec<_>>>()).flatten();
        let nothing = Context::default();
        let last = self.message(question, if past.is_some() { &nothing } else { context })?;
        let lead = question.lead.iter().map(|(speaker, text)| Message::new(*speaker, &**text));
        Ok(past.into_iter().flatten().chain(lead).chain([last]).collect())
    }

    pub fn message(&self, question: &Question, context: &Context) -> Result<Message, String> {
        let parts = match &self.template {
            Some(template) => self.render(template, question, context)?,
            None if context.blocks.is_empty() => {
                vec![paragraphs([question.introduction.as_str(), &question.in_full()]).into()]
            }
            None => {
                let start = paragraphs([question.introduction.as_str(), context.heading]) + "\n";
                self.around(&start, context, &format!("\n{}", question.in_full()))
            }
        };
        Ok(Message { speaker: Speaker::User, parts })
    }

    fn render(
        &self,
        template: &Template,
        question: &Question,
        context: &Context,
    ) -> Result<Vec<Part>, String> {
        let past: String = context.blocks.iter().map(|block| &*block.text).collect();
        let text = template.render(&variables(question, context, &past))?;
        Ok(match text.split_once(&past).filter(|_| !past.is_empty()) {
            Some((start, end)) => self.around(start, context, end),
            None => vec![text.into()],
        })
    }

    /// The blocks' text is shared with the item, not copied.
    fn around(&self, start: &str, context: &Context, end: &str) -> Vec<Part> {
        let cacheable = self.history_first && context.is_stored_history;
        let blocks = context.blocks.iter().zip(1..).map(|(block, count)| Part {
            text: block.text.clone(),
            blocks: cacheable.then_some(count),
        });
        let part = |text: &str| (!text.is_empty()).then(|| Part::from(text));
        part(start).into_iter().chain(blocks).chain(part(end)).collect()
    }
}

fn variables(question: &Question, context: &Context, past: &str) -> Value {
    let choice = |(index, text): (usize, &String)| {
        context! { letter => letter(index).to_string(), text => text.as_str() }
    };
    let choices: Vec<Value> = question.options.iter().enumerate().map(choice).collect();
    context! {
        introduction => question.introduction.as_str(),
        heading => if past.is_empty() { "" } else { context.heading },
        history => past,
        question => question.text.as_str(),
        request => question.request.as_str(),
        options => question.option_lines(),
        choices => choices,
        instruction => question.instruction.as_str(),
    }
}
