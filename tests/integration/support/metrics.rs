//! One scrape. A selector is a name without `steadyd_`, then any labels: `gpu_up gpu=3`.

use std::fmt;

pub struct Metrics(pub Vec<Series>);

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub name: String,
    pub labels: Vec<(String, String)>,
    pub value: f64,
}

impl Metrics {
    pub fn parse(text: &str) -> Self {
        Self(text.lines().filter(|line| !line.starts_with('#')).map(Series::parse).collect())
    }

    pub fn select(&self, selector: &str) -> Vec<&Series> {
        let mut words = selector.split(' ');
        let name = words.next().unwrap();
        assert!(is_in_catalogue(name), "there is no metric {name}, so it would always be absent");
        let labels: Vec<_> = words.map(|word| word.split_once('=').unwrap()).collect();
        let matches = |series: &&Series| {
            series.short_name() == name
                && labels.iter().all(|(label, value)| series.label(label) == Some(value))
        };
        self.0.iter().filter(matches).collect()
    }

    pub fn count(&self, selector: &str) -> usize {
        self.select(selector).len()
    }

    /// The value of the one series that matches, or `None` if none does.
    #[track_caller]
    pub fn get(&self, selector: &str) -> Option<f64> {
        let found = self.select(selector);
        assert!(found.len() <= 1, "{selector} matches {found:?}");
        found.first().map(|series| series.value)
    }

    #[track_caller]
    pub fn expect(&self, rows: &[(&str, Option<f64>)]) {
        for (selector, value) in rows {
            assert_eq!(self.get(selector), *value, "{selector}");
        }
    }

    pub fn state(&self, source: &str) -> &str {
        let states = self.select(&format!("source_state source={source}"));
        let current = states.into_iter().find(|series| series.value == 1.0);
        current.and_then(|series| series.label("state")).unwrap_or("absent")
    }

    /// Why a source is not ok.
    pub fn problem(&self, source: &str) -> &str {
        let found = self.select(&format!("source_problem_info source={source}"));
        found.first().and_then(|series| series.label("reason")).unwrap_or_default()
    }
}

fn is_in_catalogue(name: &str) -> bool {
    let sections = steadyd::render::catalogue::CATALOGUE.iter();
    sections.flat_map(|section| &section.metrics).any(|metric| {
        let suffix = name.strip_prefix(metric.heading.name.trim_start_matches("steadyd_"));
        matches!(suffix, Some("" | "_bucket" | "_count" | "_sum"))
    })
}

impl Series {
    fn parse(line: &str) -> Self {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
        let mut labels = Vec::new();
        while let Some((label, quoted)) = rest.split_once("=\"") {
            let (mut characters, mut text) = (quoted.chars(), String::new());
            loop {
                text.push(match characters.next().unwrap() {
                    '"' => break,
                    '\\' => characters.next().map(|c| if c == 'n' { '\n' } else { c }).unwrap(),
                    other => other,
                });
            }
            labels.push((label.trim_start_matches(',').to_owned(), text));
            rest = characters.as_str();
        }
        Self { name: name.into(), labels, value: value.parse().unwrap() }
    }

    pub fn short_name(&self) -> &str {
        self.name.trim_start_matches("steadyd_")
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(label, _)| label == name).map(|(_, value)| value.as_str())
    }
}

/// The name and labels.
impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.labels.iter().try_for_each(|(label, value)| write!(f, " {label}={value}"))
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|series| writeln!(f, "{series}: {}", series.value))
    }
}
