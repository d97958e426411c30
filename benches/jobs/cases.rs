//! Reads the cases of `cases.sql`.

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub log: &'static str,
    pub output: &'static str,
    pub flags: &'static str,
    pub query: Option<&'static str>,
    pub duckdb: Option<&'static str>,
}

impl Case {
    /// The name, and whatever sets the case apart from the usual.
    pub fn title(&self) -> String {
        let log =
            (!matches!(self.log, "plain.csv" | "rich.csv")).then(|| format!("from {}", self.log));
        let output = (self.output != "result.csv").then(|| format!("to {}", self.output));
        let is_unusual = !self.flags.is_empty() && !self.flags.starts_with("--mode");
        let flags = is_unusual.then(|| format!("`{}`", self.flags));
        Vec::from_iter([Some(self.name.to_owned()), log, output, flags].into_iter().flatten())
            .join(" ")
    }
}

/// A case that repeats a name has the first one's queries.
pub fn all() -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for text in include_str!("cases.sql").split("\n--- ").skip(1) {
        let (settings, queries) = text.split_once('\n').unwrap_or((text, ""));
        let settings: Vec<_> = settings.split('|').map(str::trim).collect();
        let [name, log, output, flags] = settings[..] else { panic!("bad settings: {settings:?}") };
        let mut queries = queries.split(';').map(str::trim).filter(|query| !query.is_empty());
        let first = cases.iter().find(|case| case.name == name);
        let (query, duckdb) =
            first.map_or((queries.next(), queries.next()), |it| (it.query, it.duckdb));
        cases.push(Case { name, log, output, flags, query, duckdb });
    }
    cases
}

pub fn named(name: &str) -> Case {
    all().into_iter().find(|case| case.name == name).expect("a case of cases.sql")
}
