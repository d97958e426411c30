//! The Yahoo Streaming Benchmark: views, clicks and purchases of ads, which belong to campaigns.

use std::net::Ipv4Addr;

use rand::RngExt;

use super::workload::{Keys, Purpose, Stream, Table, Workload, table, texts, times};

const ADS_PER_CAMPAIGN: u64 = 10;
/// The table of ads is made in memory, as a job will hold it.
const MAX_CAMPAIGNS: u64 = 100_000;
const AD_TYPES: [&str; 5] = ["banner", "modal", "sponsored-search", "mail", "mobile"];
const EVENT_TYPES: [&str; 3] = ["view", "click", "purchase"];

pub struct Ysb {
    stream: Stream,
    campaigns: Keys,
}

struct Event {
    user: u128,
    page: u128,
    ad: u64,
    ad_type: &'static str,
    event_type: &'static str,
    address: Ipv4Addr,
}

impl Ysb {
    pub fn new(stream: Stream, campaigns: Keys) -> Result<Self, String> {
        if campaigns.count > MAX_CAMPAIGNS {
            return Err(format!("--keys must be from 1 to {MAX_CAMPAIGNS} for ysb"));
        }
        Ok(Self { stream, campaigns })
    }

    fn event(&self, number: u64) -> Event {
        let mut random = self.stream.random(Purpose::Event, number);
        Event {
            user: random.random(),
            page: random.random(),
            ad_type: AD_TYPES[random.random_range(0..AD_TYPES.len())],
            event_type: EVENT_TYPES[random.random_range(0..EVENT_TYPES.len())],
            address: Ipv4Addr::new(10, random.random(), random.random(), random.random()),
            ad: random.random_range(0..ADS_PER_CAMPAIGN)
                + ADS_PER_CAMPAIGN * self.campaigns.draw(&mut random),
        }
    }

    fn id(&self, of: Purpose, number: u64) -> String {
        uuid(self.stream.random(of, number).random())
    }
}

impl Workload for Ysb {
    fn streams(&self, numbers: &[u64]) -> Vec<Table> {
        let events: Vec<_> = numbers.iter().map(|&number| self.event(number)).collect();
        let columns = [
            ("user_id", texts(&events, |event| uuid(event.user))),
            ("page_id", texts(&events, |event| uuid(event.page))),
            ("ad_id", texts(&events, |event| self.id(Purpose::Ad, event.ad))),
            ("ad_type", texts(&events, |event| event.ad_type)),
            ("event_type", texts(&events, |event| event.event_type)),
            ("event_time", times(numbers, |&number| self.stream.time_of(number))),
            ("ip_address", texts(&events, |event| event.address.to_string())),
        ];
        vec![table("events", columns)]
    }

    fn static_table(&self) -> Option<Table> {
        let ads: Vec<u64> = (0..self.campaigns.count * ADS_PER_CAMPAIGN).collect();
        let columns = [
            ("ad_id", texts(&ads, |&ad| self.id(Purpose::Ad, ad))),
            ("campaign_id", texts(&ads, |&ad| self.id(Purpose::Campaign, ad / ADS_PER_CAMPAIGN))),
        ];
        Some(table("campaigns", columns))
    }
}

/// Hexadecimal, in the groups of a UUID.
fn uuid(bits: u128) -> String {
    let digits = format!("{bits:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}
