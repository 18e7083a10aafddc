//! What one response has brought so far: for the watchdogs, the size limit and the bill.

use crate::domain::{Context, Money, Price, Usage};

const PRICED_TOKENS: u128 = 1_000_000;

/// The most that a read held, from least to most.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    /// Comments, pings and other events with no token.
    #[default]
    Keepalive,
    /// Tokens that are only white space.
    Blank,
    Thinking,
    /// Text or a call.
    Output,
}

/// As the provider counts them. Zero means that it did not say.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Tokens {
    /// All of the prompt, the next two included.
    pub input: u64,
    pub cached: u64,
    pub cache_written: u64,
    pub output: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub tokens: Tokens,
    /// Bytes that the model generated.
    generated: usize,
    /// Bytes held beside those, or in their place.
    held: usize,
    sign: Sign,
    /// Text that no listener has had yet.
    words: String,
}

impl Tally {
    /// Output that is for people to read.
    pub fn text(&mut self, piece: &str) {
        self.words.push_str(piece);
        self.output(piece);
    }

    pub fn take_words(&mut self) -> String {
        std::mem::take(&mut self.words)
    }

    pub fn output(&mut self, piece: &str) {
        self.generate(piece, Sign::Output);
    }

    pub fn thinking(&mut self, piece: &str) {
        self.generate(piece, Sign::Thinking);
    }

    fn generate(&mut self, piece: &str, sign: Sign) {
        self.generated += piece.len();
        if !piece.is_empty() {
            self.note(if piece.trim().is_empty() { Sign::Blank } else { sign });
        }
    }

    pub fn note(&mut self, sign: Sign) {
        self.sign = self.sign.max(sign);
    }

    pub fn hold(&mut self, bytes: usize) {
        self.held += bytes;
    }

    pub fn take_sign(&mut self) -> Sign {
        std::mem::take(&mut self.sign)
    }

    pub fn size(&self) -> usize {
        self.generated.max(self.held)
    }

    /// Nothing shows that the model got to work.
    pub fn is_empty(&self) -> bool {
        self.size() == 0 && self.tokens == Tokens::default()
    }

    pub fn usage(&self, context: &Context, price: Option<Price>) -> Usage {
        let estimate = |counted, bytes: &dyn Fn() -> u64| match counted {
            0 => bytes().div_ceil(Usage::BYTES_PER_TOKEN),
            counted => counted,
        };
        let input = estimate(self.tokens.input, &|| context.size());
        let output = estimate(self.tokens.output, &|| self.generated as u64);
        let cached = self.tokens.cached.min(input);
        let cache_written = self.tokens.cache_written.min(input - cached);
        Usage {
            input_tokens: input,
            output_tokens: output,
            cached_tokens: cached,
            cost: price.map(|price| cost(Tokens { input, cached, cache_written, output }, price)),
            estimated: (input, output) != (self.tokens.input, self.tokens.output),
        }
    }
}

/// Rounded up, so that many small calls still reach a budget.
fn cost(tokens: Tokens, price: Price) -> Money {
    let usual_write = Money(price.input.0.saturating_add(price.input.0 / 4));
    let lines = [
        (tokens.input - tokens.cached - tokens.cache_written, price.input),
        (tokens.cached, price.cached_input.unwrap_or(price.input)),
        (tokens.cache_written, price.cache_write.unwrap_or(usual_write)),
        (tokens.output, price.output),
    ];
    let amounts = lines.map(|(count, price)| u128::from(count) * u128::from(price.0));
    let total = amounts.into_iter().fold(0, u128::saturating_add).div_ceil(PRICED_TOKENS);
    Money(total.try_into().unwrap_or(u64::MAX))
}
