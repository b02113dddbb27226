//! The crate's files without its tests, and where the paths in each one lead.

use std::collections::BTreeSet;

use super::source::{Mention, Source};
use crate::support::{files_below, in_repository};

pub struct File {
    /// Its path from `src`.
    pub name: String,
    /// Its module's path from the crate's root.
    pub module: Vec<String>,
    pub source: Source,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A path from the crate's root. A re-export is not followed: it is its own file's import.
    Own(Vec<String>),
    /// A path from anything else: another crate, or a type.
    Foreign(Vec<String>),
}

pub struct Tree {
    pub files: Vec<File>,
}

impl Tree {
    pub fn of_the_crate() -> Self {
        let src = in_repository("src");
        let read = |file: &std::path::PathBuf| {
            (file.display().to_string(), std::fs::read_to_string(src.join(file)).unwrap())
        };
        let tree = Self::new(&Vec::from_iter(files_below(&src, "rs").iter().map(read)));
        assert!(tree.files.iter().any(|file| file.name.starts_with("diagnose/")));
        tree
    }

    /// From each file's name and text.
    pub fn new(texts: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut files =
            Vec::from_iter(texts.iter().map(|(name, text)| parse(name.as_ref(), text.as_ref())));
        let mut tests = Vec::new();
        for File { module, source, .. } in &files {
            tests.extend(source.test_modules.iter().map(|test| [&module[..], test].concat()));
        }
        files.retain(|file| !tests.iter().any(|test| file.module.starts_with(test)));
        Self { files }
    }

    pub fn targets(&self, file: &File) -> BTreeSet<Target> {
        file.source.mentions.iter().map(|mention| self.resolve(file, mention, &[])).collect()
    }

    /// What `file` names in this crate, by paths from the crate's root.
    pub fn own_paths(&self, file: &File) -> Vec<Vec<String>> {
        let own = |target| match target {
            Target::Own(path) => Some(path),
            Target::Foreign(_) => None,
        };
        self.targets(file).into_iter().filter_map(own).collect()
    }

    /// The file that holds what a path from the crate's root names.
    pub fn file_of(&self, path: &[String]) -> Option<&File> {
        let around = self.files.iter().filter(|file| path.starts_with(&file.module));
        around.max_by_key(|file| file.module.len())
    }

    /// `followed` has the `use` items that led here, so that `use a::a` is not followed for ever.
    fn resolve(&self, file: &File, mention: &Mention, followed: &[&Mention]) -> Target {
        let (mut here, path) = ([&file.module[..], &mention.within].concat(), &mention.segments);
        let (first, rest) = path.split_first().unwrap();
        match first.as_str() {
            "" => return Target::Foreign(rest.to_vec()),
            "crate" => return Target::Own(rest.to_vec()),
            "self" | "super" => {
                for segment in path.iter().filter(|segment| *segment != "self") {
                    match segment.as_str() {
                        "super" => _ = here.pop(),
                        _ => here.push(segment.clone()),
                    }
                }
                return Target::Own(here);
            }
            _ if self.has_child(&here, first) => return Target::Own([&here[..], path].concat()),
            _ => {}
        }
        // The first name may be one that a `use` brought in, by name or with a `*`.
        let followed = [followed, &[mention]].concat();
        let binding = |name: &str| -> Vec<Target> {
            let uses = file.source.mentions.iter().filter(|other| {
                other.binds.as_deref() == Some(name)
                    && other.within == mention.within
                    && !followed.iter().any(|seen| std::ptr::eq(*seen, *other))
            });
            uses.map(|other| self.resolve(file, other, &followed)).collect()
        };
        match binding(first).into_iter().next() {
            Some(Target::Own(start)) => return Target::Own([&start[..], rest].concat()),
            Some(Target::Foreign(start)) => return Target::Foreign([&start[..], rest].concat()),
            None => {}
        }
        for glob in binding("*") {
            if let Target::Own(module) = glob
                && self.has_child(&module, first)
            {
                return Target::Own([&module[..], path].concat());
            }
        }
        Target::Foreign(path.clone())
    }

    fn has_child(&self, module: &[String], name: &String) -> bool {
        self.files.iter().any(|file| file.module.split_last() == Some((name, module)))
    }
}

fn parse(name: &str, text: &str) -> File {
    let parts = name.trim_end_matches(".rs").split('/');
    let module = parts.filter(|part| *part != "mod" && name != "lib.rs").map(String::from);
    let source = Source::parse(text).unwrap_or_else(|error| panic!("{name}: {error}"));
    File { name: name.into(), module: module.collect(), source }
}
