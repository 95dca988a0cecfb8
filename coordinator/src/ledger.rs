//! What a run has spent and what it may still spend.

use evalsweep_core::{Digest, Model, Price, Role, Tier, Usage};
use serde::{Deserialize, Deserializer, Serialize};

use crate::RunId;

/// A generous allowance for the tokens that a chat template adds to a prompt.
const TEMPLATE_TOKENS: u64 = 32;
/// With no price, a call is taken to cost at most this much more than those before it suggest.
const STATED_COST_MARGIN: f64 = 2.0;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    accounts: Vec<Account>,
    /// Replies that other runs paid for.
    #[serde(default)]
    reused: u64,
    /// Money that is "in doubt": the estimated cost of calls that were sent but whose replies never
    /// came back. The provider may have billed them, so it counts against the budget.
    #[serde(deserialize_with = "amount")]
    in_doubt: f64,
    /// The likely cost of calls in flight. After a crash it is in doubt.
    #[serde(deserialize_with = "amount")]
    in_flight: f64,
    /// The most that calls in flight and open batches can cost.
    #[serde(skip)]
    reserved: f64,
    #[serde(skip)]
    changed: bool,
}

/// The model that a call is charged to, and the role that it was called in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BilledModel {
    pub role: Role,
    pub name: String,
    pub id: String,
}

impl BilledModel {
    pub fn new(role: &Role, model: &Model) -> Self {
        Self { role: role.clone(), name: model.name.clone(), id: model.id.clone() }
    }

    pub fn is(&self, role: &Role, model: &Model) -> bool {
        (&self.role, &self.name, &self.id) == (role, &model.name, &model.id)
    }
}

/// Permission to send one request. It holds the request's worst-case and expected cost.
#[derive(Clone)]
pub struct Permit {
    pub run: RunId,
    pub key: Digest,
    pub billed: BilledModel,
    pub reserved_usd: f64,
    pub expected_usd: f64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Account {
    #[serde(flatten)]
    pub billed: BilledModel,
    pub calls: u64,
    live: Usage,
    batched: Usage,
    #[serde(default)]
    flex: Usage,
    #[serde(default)]
    priority: Usage,
    /// `None` once a call had no price.
    pub cost: Option<f64>,
    /// The share of cache hits by its server's own counters, as last heard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_cache_share: Option<f64>,
    /// The sum and the largest of the costs that replies have stated.
    #[serde(default, deserialize_with = "amounts")]
    stated: (f64, f64),
    /// The bytes and the stated cost of the longest prompt that had one.
    #[serde(default)]
    longest: (u64, f64),
    /// Some call was served in a way that `price` has no rate for, so `cost` is an upper bound.
    #[serde(default)]
    pub lacks_rate: bool,
    /// What `cost` was worked out with; `None` also where the provider states each cost.
    price: Option<Price>,
}

/// Up to format 3 a sum could overflow, which JSON wrote as null.
fn amount<'de, D: Deserializer<'de>>(stored: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(stored)?.unwrap_or(Usage::MOST_USD))
}

fn amounts<'de, D: Deserializer<'de>>(stored: D) -> Result<(f64, f64), D::Error> {
    let amounts = <[Option<f64>; 2]>::deserialize(stored)?;
    Ok(amounts.map(|usd| usd.unwrap_or(Usage::MOST_USD)).into())
}

impl Account {
    pub fn usage(&self) -> Usage {
        let mut usage = self.live;
        [self.batched, self.flex, self.priority].iter().for_each(|part| usage.add_tokens(part));
        usage
    }

    /// The cost of the account's tokens without the surcharge for long prompts, which cannot be
    /// worked out from totals.
    fn flat_cost(&self, price: &Price) -> f64 {
        let price = Price { long: None, ..price.clone() };
        let tiers =
            [(self.live, Tier::Standard), (self.flex, Tier::Flex), (self.priority, Tier::Priority)];
        let live: f64 = tiers
            .into_iter()
            .map(|(usage, tier)| price.cost(&Usage { tier: Some(tier), ..usage }, false))
            .sum();
        live + price.cost(&self.batched, true)
    }

    /// What the same tokens would have cost with no cache, tier or batch.
    pub fn list_cost(&self) -> Option<f64> {
        let (price, Usage { input, output, .. }) = (self.price.as_ref()?, self.usage());
        let list = Price { long: None, ..price.clone() }
            .cost(&Usage { input, output, ..Usage::default() }, false);
        let flat = self.flat_cost(price);
        Some(if flat > 0.0 { list * self.cost? / flat } else { list })
    }
}

#[derive(Debug, PartialEq)]
pub enum Affordable {
    Now,
    /// The call is affordable only if calls in flight cost less than was reserved for them, as they
    /// mostly do.
    Later,
    Never,
}

/// The most that a call can cost: a token for every byte, all written to the cache, and the whole
/// output cap.
pub fn worst_cost(model: &Model, prompt_bytes: u64, output_cap: u32, batched: bool) -> f64 {
    let Some(price) = &model.price else { return 0.0 };
    let system = model.settings.system.as_ref().map_or(0, String::len) as u64;
    let input = prompt_bytes.saturating_add(system + TEMPLATE_TOKENS);
    let input = input.min(model.window.map_or(u64::MAX, u64::from));
    let thinking = model.settings.thinking_budget.unwrap_or(0).max(0) as u64;
    // A call for the flex tier may be served, and billed, on the standard one.
    let tier = Some(model.tier).filter(|tier| *tier == Tier::Priority);
    let output = u64::from(output_cap) + thinking;
    // Only the reply says in which region it was served.
    let fresh =
        Usage { input, output, tier, is_regional: true, ..model.as_asked(Usage::default()) };
    let long_cache_write = if model.caches_for_long() { input } else { 0 };
    price
        .cost(&fresh, batched)
        .max(price.cost(&Usage { cache_write: input, long_cache_write, ..fresh }, batched))
}

impl Ledger {
    /// Calls that were in flight when it was stored stay in doubt until their workers return.
    pub fn after_restart(mut self) -> Self {
        self.in_doubt += std::mem::take(&mut self.in_flight);
        self
    }

    /// Whether it has changed since this was last asked.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    pub fn in_doubt(&self) -> f64 {
        self.in_doubt
    }

    /// The likely cost of the calls in flight.
    pub fn in_flight(&self) -> f64 {
        self.in_flight
    }

    pub fn spent(&self) -> f64 {
        self.accounts
            .iter()
            .map(|it| it.cost.unwrap_or(it.stated.0))
            .fold(self.in_doubt, |a, b| a + b)
    }

    /// The most that a call is taken to cost. A prompt that is longer than any before is taken to
    /// cost more in proportion.
    pub fn worst_cost(
        &self,
        model: &Model,
        prompt_bytes: u64,
        output_cap: u32,
        batched: bool,
    ) -> f64 {
        let accounts = || self.accounts.iter().filter(|it| it.billed.id == model.id);
        let dearest = accounts().map(|it| it.stated.1).fold(0.0, f64::max);
        let worst = match (&model.price, accounts().map(|it| it.longest).max_by_key(|it| it.0)) {
            (Some(_), _) => worst_cost(model, prompt_bytes, output_cap, batched).max(dearest),
            (None, Some((bytes @ 1.., usd))) => {
                STATED_COST_MARGIN * dearest.max(usd * prompt_bytes as f64 / bytes as f64)
            }
            (None, _) => STATED_COST_MARGIN * dearest,
        };
        worst.min(Usage::MOST_USD)
    }

    /// Whether some reply of the model had no price and stated no cost.
    pub fn is_unmetered(&self, model_id: &str) -> bool {
        self.accounts.iter().any(|it| it.billed.id == model_id && it.cost.is_none())
    }

    /// Whether some reply of the model was served in a way that its price has no rate for.
    pub fn lacks_rate(&self, model_id: &str) -> bool {
        self.accounts.iter().any(|it| it.billed.id == model_id && it.lacks_rate)
    }

    /// Takes over what the same run has spent where it was kept before. Each ledger started from
    /// the other, so of two accounts the one with more calls holds the other's too.
    pub fn carry_over(&mut self, other: Self) {
        let calls =
            |ledger: &Self| ledger.accounts.iter().map(|it| it.calls).fold(0, u64::saturating_add);
        if calls(&other) >= calls(self) {
            self.doubt_at_least(other.in_doubt + other.in_flight);
        }
        self.reused = self.reused.max(other.reused);
        for account in other.accounts {
            match self.accounts.iter_mut().find(|it| it.billed == account.billed) {
                Some(known) if known.calls >= account.calls => {}
                Some(known) => *known = account,
                None => self.accounts.push(account),
            }
        }
        self.changed = true;
    }

    pub fn doubt_at_least(&mut self, usd: f64) {
        self.add_in_doubt((usd - self.in_doubt).clamp(0.0, Usage::MOST_USD));
    }

    pub fn note_prompt(&mut self, billed: &BilledModel, prompt_bytes: u64, usage: &Usage) {
        let account = self.accounts.iter_mut().find(|it| it.billed == *billed);
        if let Some((account, usd)) =
            account.filter(|it| prompt_bytes > it.longest.0).zip(usage.billed_usd)
        {
            account.longest = (prompt_bytes, usd.min(Usage::MOST_USD));
        }
    }

    pub fn reused(&self) -> u64 {
        self.reused
    }

    pub fn note_reused(&mut self, calls: u64) {
        (self.reused, self.changed) = (self.reused + calls, true);
    }

    pub fn affordable(&self, budget: Option<f64>, worst: f64) -> Affordable {
        let Some(budget) = budget.filter(|_| worst > 0.0) else { return Affordable::Now };
        match budget - self.spent() - worst {
            left if left < 0.0 => Affordable::Never,
            left if left < self.reserved => Affordable::Later,
            _ => Affordable::Now,
        }
    }

    /// A negative amount gives a reservation back.
    pub fn reserve(&mut self, usd: f64) {
        // Sums of floats drift, and a leftover would hold back the last call for ever.
        self.reserved = Some(self.reserved + usd).filter(|sum| *sum > 1e-9).unwrap_or(0.0);
    }

    pub fn open(&mut self, permit: &Permit) {
        self.reserve(permit.reserved_usd);
        self.in_flight += permit.expected_usd;
        self.changed |= permit.expected_usd > 0.0;
    }

    pub fn close(&mut self, permit: &Permit) {
        self.reserve(-permit.reserved_usd);
        self.in_flight =
            if self.reserved > 0.0 { self.in_flight - permit.expected_usd } else { 0.0 };
        self.changed |= permit.expected_usd > 0.0;
    }

    /// A negative amount takes the money out of doubt again, for a call that has turned up.
    pub fn add_in_doubt(&mut self, usd: f64) {
        self.in_doubt = Some(self.in_doubt + usd).filter(|sum| *sum > 1e-9).unwrap_or(0.0);
        self.changed = true;
    }

    /// `price` is the current plan's; a model that has left the plan keeps its last one.
    pub fn charge(
        &mut self,
        billed: &BilledModel,
        price: Option<&Price>,
        usage: &Usage,
        batched: bool,
    ) {
        let index = self.accounts.iter().position(|it| it.billed == *billed).unwrap_or_else(|| {
            let price = price.filter(|_| usage.billed_usd.is_none()).cloned();
            self.accounts.push(Account {
                billed: billed.clone(),
                price,
                cost: Some(0.0),
                ..Account::default()
            });
            self.accounts.len() - 1
        });
        let account = &mut self.accounts[index];
        let price = price.or(account.price.as_ref());
        account.lacks_rate |=
            usage.billed_usd.is_none() && price.is_some_and(|it| !it.covers(usage));
        let by_price = || Some(price?.cost(usage, batched));
        let cost = usage.billed_usd.or_else(by_price).map(|usd| usd.min(Usage::MOST_USD));
        account.cost = account.cost.zip(cost).map(|(before, cost)| before + cost);
        account.calls += 1;
        let stated = usage.billed_usd.and(cost).unwrap_or(0.0);
        account.stated = (account.stated.0 + stated, account.stated.1.max(stated));
        let route = match usage.tier.unwrap_or_default() {
            _ if batched => &mut account.batched,
            Tier::Standard => &mut account.live,
            Tier::Flex => &mut account.flex,
            Tier::Priority => &mut account.priority,
        };
        route.add_tokens(usage);
        self.changed = true;
    }

    pub fn note_cache_share(&mut self, billed: &BilledModel, share: f64) {
        self.accounts
            .iter_mut()
            .filter(|it| it.billed == *billed)
            .for_each(|it| it.server_cache_share = Some(share));
    }

    /// Applies a price that was added or corrected to what has been spent, as the results do.
    pub fn reprice(&mut self, model: &Model) {
        let Some(price) = &model.price else { return };
        let same = |account: &&mut Account| {
            account.billed.id == model.id && account.billed.name == model.name
        };
        for account in self.accounts.iter_mut().filter(same) {
            let flat = |price: &Price| account.flat_cost(price);
            account.cost = match (account.cost, &account.price) {
                (Some(_), None) => continue,
                (Some(_), Some(old)) if old == price => continue,
                // Scaling the old cost keeps the surcharge that long prompts added to it.
                (Some(cost), Some(old)) if flat(old) > 0.0 => Some(flat(price) * cost / flat(old)),
                _ => Some(flat(price)),
            };
            (account.price, account.lacks_rate) = (Some(price.clone()), false);
            self.changed = true;
        }
    }

    pub fn accounts(&self) -> &[Account] {
        &self.accounts
    }

    pub fn has_paid(&self, model_id: &str) -> bool {
        self.accounts.iter().any(|account| account.billed.id == model_id)
    }
}
