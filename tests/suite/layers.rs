//! The folders of `src/` depend one way, in the order of the table in `docs/architecture.md`.

use std::fs;

use crate::support::repository;

#[test]
fn each_folder_uses_only_those_above_it() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("/` |"));
    let layers = Vec::from_iter(rows.map(|(folder, _)| folder));
    for entry in fs::read_dir(repository("src")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if !entry.path().is_dir() {
            continue;
        }
        let place = layers.iter().position(|layer| *layer == name).expect(&name);
        for file in walkdir::WalkDir::new(entry.path()).into_iter().map(Result::unwrap) {
            let text = fs::read_to_string(file.path()).unwrap_or_default();
            for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
                let is_used = |layer: &&&str| line.contains(&format!("crate::{layer}"));
                let below = layers[place + 1..].iter().find(is_used);
                assert_eq!(below, None, "{}: {line}", file.path().display());
            }
        }
    }
}
