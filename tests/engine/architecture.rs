//! What the architecture page says of the code is true.

use std::fs;
use std::path::Path;

use stochgrad::prelude::*;

const PAGE: &str = include_str!("../../docs/architecture.md");

fn model(t: &Tape) -> Result<()> {
    let mu = t.param("mu", 0.5);
    let z = t.sample("z", Normal::new(mu, 1.0));
    let b = t.sample("b", Bernoulli::logits(z));
    t.cost((z - 2.0).square() + 3.0 * b);
    Ok(())
}

#[test]
fn the_tour_shows_the_real_dumps() -> Result<()> {
    let t = Tape::new(7);
    model(&t)?;
    let (lowering, plan) = (t.dump_lowering(1)?, Tape::new(7).plan(model)?.dump());
    let listings = PAGE.split("```dump\n").skip(1).filter_map(|rest| rest.split("```").next());
    let (listed, dumped) = (listings.collect::<String>(), t.dump() + &lowering + &plan);
    assert!(listed == dumped, "the page should list:\n{dumped}");
    Ok(())
}

#[test]
fn a_folder_uses_only_those_above_it() -> std::io::Result<()> {
    let folders: Vec<&str> = PAGE
        .lines()
        .filter_map(|row| Some(row.strip_prefix("| `")?.split_once("/` |")?.0))
        .collect();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/stochgrad/src");
    assert_eq!(fs::read_dir(&source)?.count(), folders.len() + 1, "the folders, and `lib.rs`");
    for (place, folder) in folders.iter().enumerate() {
        let mut paths = vec![source.join(folder)];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
                continue;
            }
            let text = fs::read_to_string(&path)?;
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for path_in_crate in code.flat_map(|line| line.split("crate::").skip(1)) {
                let used = path_in_crate.split(|c: char| !c.is_alphabetic()).next().unwrap();
                // The estimators are written on the public API, as a user's are.
                let is_allowed =
                    folders[..=place].contains(&used) || (*folder, used) == ("estimator", "extend");
                assert!(is_allowed, "{} uses `crate::{path_in_crate}`", path.display());
            }
        }
    }
    Ok(())
}
