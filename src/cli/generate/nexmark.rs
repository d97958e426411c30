//! Nexmark: people who open auctions, and bid in them.
//!
//! The `nexmark` crate makes the events. It has no seed, but seeds each event by its id: so a seed
//! picks where among the ids to begin, and people and auctions are numbered again from there. Its
//! clock loses precision on a long stream, so it only counts events here.

use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use nexmark::event::{Auction, Bid, Event, Person};
use rand::RngExt;

use super::workload::{Purpose, Stream, Table, Workload, integers, table, texts, times};

/// Each round of events is one person, then the auctions, then bids.
const ROUND_EVENTS: u64 = 50;
const ROUND_AUCTIONS: u64 = 3;
/// The hot people and auctions are those with a round number, so the first must have one too.
const HOT_ROUNDS: u64 = 100;
const FIRST_ID: u64 = 1000;
/// The queries that wait for an auction's end rely on this.
const LONGEST_AUCTION_MICROS: i64 = 10_000_000;
const SIDE_INPUT_KEYS: u64 = 10_000;

pub struct Nexmark {
    stream: Stream,
    generator: EventGenerator,
    skipped_rounds: u64,
}

impl Nexmark {
    pub fn new(stream: Stream) -> Self {
        let skipped_rounds =
            HOT_ROUNDS * stream.random(Purpose::Event, 0).random_range(1..1_u64 << 40);
        let usual = NexmarkConfig::default();
        let generator = EventGenerator::new(NexmarkConfig {
            first_event_id: (skipped_rounds * ROUND_EVENTS) as usize,
            first_person_id: 0,
            first_auction_id: 0,
            // One event a millisecond, which is the unit of its times.
            base_time: 0,
            first_rate: 1000,
            next_rate: 1000,
            us_states: usual.us_states.iter().map(|state| state.to_uppercase()).collect(),
            ..usual
        });
        Self { stream, generator, skipped_rounds }
    }

    /// Our id for the crate's `id` in event `number`, of a kind that each round adds `per_round` of.
    /// One from before the beginning becomes one of those that exist.
    fn renumber(&self, id: usize, number: u64, per_round: u64) -> u64 {
        let (id, so_far) = (id as u64, (number / ROUND_EVENTS + 1) * per_round);
        FIRST_ID + id.checked_sub(self.skipped_rounds * per_round).unwrap_or(id % so_far)
    }

    fn people(&self, rows: &[(u64, Person)]) -> Table {
        let columns = [
            ("id", integers(rows, |(number, person)| self.renumber(person.id, *number, 1))),
            ("name", texts(rows, |(_, person)| &person.name)),
            ("email_address", texts(rows, |(_, person)| &person.email_address)),
            ("credit_card", texts(rows, |(_, person)| &person.credit_card)),
            ("city", texts(rows, |(_, person)| &person.city)),
            ("state", texts(rows, |(_, person)| &person.state)),
            ("date_time", times(rows, |(number, _)| self.stream.time_of(*number))),
            ("extra", texts(rows, |(_, person)| &person.extra)),
        ];
        table("person", columns)
    }

    fn auctions(&self, rows: &[(u64, Auction)]) -> Table {
        let expires = |(number, auction): &(u64, Auction)| {
            let end = self.stream.time_of(number + auction.expires - auction.date_time);
            end.min(self.stream.time_of(*number) + LONGEST_AUCTION_MICROS)
        };
        let columns = [
            ("id", integers(rows, |(n, auction)| self.renumber(auction.id, *n, ROUND_AUCTIONS))),
            ("item_name", texts(rows, |(_, auction)| &auction.item_name)),
            ("description", texts(rows, |(_, auction)| &auction.description)),
            ("initial_bid", integers(rows, |(_, auction)| auction.initial_bid as u64)),
            ("reserve", integers(rows, |(_, auction)| auction.reserve as u64)),
            ("date_time", times(rows, |(number, _)| self.stream.time_of(*number))),
            ("expires", times(rows, expires)),
            ("seller", integers(rows, |(n, auction)| self.renumber(auction.seller, *n, 1))),
            ("category", integers(rows, |(_, auction)| auction.category as u64)),
            ("extra", texts(rows, |(_, auction)| &auction.extra)),
        ];
        table("auction", columns)
    }

    fn bids(&self, rows: &[(u64, Bid)]) -> Table {
        let columns = [
            ("auction", integers(rows, |(n, bid)| self.renumber(bid.auction, *n, ROUND_AUCTIONS))),
            ("bidder", integers(rows, |(number, bid)| self.renumber(bid.bidder, *number, 1))),
            ("price", integers(rows, |(_, bid)| bid.price as u64)),
            ("channel", texts(rows, |(_, bid)| &bid.channel)),
            ("url", texts(rows, |(_, bid)| &bid.url)),
            ("date_time", times(rows, |(number, _)| self.stream.time_of(*number))),
            ("extra", texts(rows, |(_, bid)| &bid.extra)),
        ];
        table("bid", columns)
    }
}

impl Workload for Nexmark {
    fn streams(&self, numbers: &[u64]) -> Vec<Table> {
        let (mut people, mut auctions, mut bids) = (Vec::new(), Vec::new(), Vec::new());
        let mut generator = self.generator.clone();
        for &number in numbers {
            generator = generator.with_offset(number);
            match generator.next().expect("the generator has no end") {
                Event::Person(person) => people.push((number, person)),
                Event::Auction(auction) => auctions.push((number, auction)),
                Event::Bid(bid) => bids.push((number, bid)),
            }
        }
        vec![self.people(&people), self.auctions(&auctions), self.bids(&bids)]
    }

    fn static_table(&self) -> Option<Table> {
        let keys: Vec<u64> = (0..SIDE_INPUT_KEYS).collect();
        let columns =
            [("key", integers(&keys, |&key| key)), ("value", texts(&keys, u64::to_string))];
        Some(table("side_input", columns))
    }
}
