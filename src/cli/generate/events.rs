//! A log of words, from users who act in bursts.

use rand::RngExt;

use super::workload::{Keys, Purpose, Stream, Table, Workload, integers, table, texts, times};

const USERS: u64 = 1_000_000;
/// A burst has about this many events, spread among [`BURST_SPAN`] of the stream's.
const BURST_EVENTS: u64 = 8;
const BURST_SPAN: u64 = 100_000;

pub struct Events {
    pub stream: Stream,
    pub words: Keys,
}

struct Event {
    user: u64,
    word: u64,
    value: u64,
}

impl Events {
    fn event(&self, number: u64) -> Event {
        let mut random = self.stream.random(Purpose::Event, number);
        let burst = (number + random.random_range(0..BURST_SPAN)) / BURST_EVENTS;
        Event {
            user: self.stream.random(Purpose::User, burst).random_range(0..USERS),
            value: random.random_range(1..10_000),
            word: self.words.draw(&mut random),
        }
    }
}

impl Workload for Events {
    fn streams(&self, numbers: &[u64]) -> Vec<Table> {
        let events: Vec<_> = numbers.iter().map(|&number| self.event(number)).collect();
        let columns = [
            ("id", integers(numbers, |&number| number)),
            ("ts", times(numbers, |&number| self.stream.time_of(number))),
            ("user_id", integers(&events, |event| event.user)),
            ("word", texts(&events, |event| spell(event.word))),
            ("value", integers(&events, |event| event.value)),
        ];
        vec![table("", columns)]
    }
}

/// A different word for each number, with syllables for digits. So frequent words are short.
fn spell(number: u64) -> String {
    let (mut word, mut rest) = (String::new(), number as usize + 1);
    while rest > 0 {
        rest -= 1;
        for letters in [&b"bdklmnrs"[..], b"aeiou"] {
            word.push(letters[rest % letters.len()].into());
            rest /= letters.len();
        }
    }
    word
}
