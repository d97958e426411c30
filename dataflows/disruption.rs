//! Which airports were linked by badly delayed routes, day by day?
//!
//! A window finds each day's bad routes. A stock `join` keeps those that touch a hub from a static
//! table, and a stock `iterate` follows bad routes outwards from there.
//!
//! `cargo run --release --example disruption`

use ebbtide::differential_dataflow::operators::Iterate;
use ebbtide::folds::avg;
use ebbtide::time::{Timestamp, days, hours, tumbling};
use ebbtide::{Csv, Destination, Error, IntoEvents, Job, Output};
use serde::{Deserialize, Serialize};

const FLIGHTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/datasets/flights-2013-01.csv");
const BAD_MEAN_DELAY: f64 = 90.0;

#[derive(Clone, Debug, Deserialize)]
struct Flight {
    scheduled: Timestamp,
    origin: String,
    dest: String,
    dep_delay: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Reached {
    day: Timestamp,
    hub: String,
    airport: String,
}

fn main() -> Result<(), Error> {
    Job::new().run(|job| {
        let hubs = [("ORD", "Chicago"), ("ATL", "Atlanta"), ("DEN", "Denver")];
        let hubs = job
            .table(hubs.map(|(code, city)| (code.to_owned(), city.to_owned())).to_vec())
            .collection();

        // Days start at 05:00 UTC, which is midnight in New York. A route links both ways.
        let routes = job
            .source(Csv::<Flight>::open(FLIGHTS)?)
            .watermark(|flight| flight.scheduled, days(1))
            .key_by(|flight| (flight.origin.clone(), flight.dest.clone()))
            .window(tumbling(days(1)).offset(hours(5)))
            .aggregate("routes", avg(|flight: &Flight| flight.dep_delay))
            .filter(|(_, (_, delay))| delay.is_some_and(|delay| delay >= BAD_MEAN_DELAY))
            .flat_map(|((a, b), (day, _))| {
                [((day.start, a.clone()), b.clone()), ((day.start, b), a)]
            })
            .collection();

        let seeds = routes
            .clone()
            .map(|((day, airport), _)| (airport, day))
            .join_map(hubs, |airport, day, hub| ((*day, airport.clone()), hub.clone()));

        seeds
            .clone()
            .iterate(|scope, reached| {
                reached
                    .join_map(routes.enter(scope), |(day, _), hub, next| {
                        ((*day, next.clone()), hub.clone())
                    })
                    .concat(seeds.enter(scope))
                    .distinct()
            })
            .map(|((day, airport), hub)| Reached { day, hub, airport })
            .events(job.monitor())
            .write(job, Output::csv(Destination::Stdout));
        Ok(())
    })?;
    Ok(())
}
