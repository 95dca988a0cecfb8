//! What a run has spent and what it may still spend.

use evalsweep_core::{Digest, Model, Price, Reply, Role, Tier, Usage};
use serde::{Deserialize, Serialize};

use crate::RunId;

/// A generous allowance for the tokens that a chat template adds to a prompt.
const TEMPLATE_TOKENS: u64 = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    accounts: Vec<Account>,
    /// Replies that other runs paid for.
    #[serde(default)]
    reused: u64,
    /// Money that is "in doubt": the estimated cost of calls that were sent but whose replies never
    /// came back. The provider may have billed them, so it counts against the budget.
    in_doubt: f64,
    /// The likely cost of calls in flight. After a crash it is in doubt.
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
    #[serde(default)]
    stated: (f64, f64),
    /// What `cost` was worked out with; `None` also where the provider states each cost.
    price: Option<Price>,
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
    let fresh = Usage { input, output: u64::from(output_cap) + thinking, tier, ..Usage::default() };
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

    /// The most that a reply of this model has said it cost.
    pub fn dearest(&self, model_id: &str) -> f64 {
        self.accounts
            .iter()
            .filter(|it| it.billed.id == model_id)
            .map(|it| it.stated.1)
            .fold(0.0, f64::max)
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
    pub fn charge(&mut self, billed: &BilledModel, price: Option<&Price>, reply: &Reply) {
        let index = self.accounts.iter().position(|it| it.billed == *billed).unwrap_or_else(|| {
            let price = price.filter(|_| reply.usage.billed_usd.is_none()).cloned();
            self.accounts.push(Account {
                billed: billed.clone(),
                price,
                cost: Some(0.0),
                ..Account::default()
            });
            self.accounts.len() - 1
        });
        let account = &mut self.accounts[index];
        let by_price = || Some(price.or(account.price.as_ref())?.cost(&reply.usage, reply.batched));
        let cost = reply.usage.billed_usd.or_else(by_price);
        account.cost = account.cost.zip(cost).map(|(before, cost)| before + cost);
        account.calls += 1;
        let stated = reply.usage.billed_usd.unwrap_or(0.0);
        account.stated = (account.stated.0 + stated, account.stated.1.max(stated));
        let route = match reply.usage.tier.unwrap_or_default() {
            _ if reply.batched => &mut account.batched,
            Tier::Standard => &mut account.live,
            Tier::Flex => &mut account.flex,
            Tier::Priority => &mut account.priority,
        };
        route.add_tokens(&reply.usage);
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
            account.price = Some(price.clone());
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
