//! What is read back from the store, and what it is asked. Each starts from the fixture's rows.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, params};
use serde_json::{Map, Value, json};
use steadyd::cli::when;
use steadyd::daemon::recall::{self, Memory};
use steadyd::diagnose::{Answerer, Diagnoser};
use steadyd::model::failure::Failure;
use steadyd::model::question::{Question, Refusal, RunQuestion};
use steadyd::model::stored::{Clock, Extent, LONGEST_SECONDS, Query, Reply};
use steadyd::model::time::{Moment, Monotonic, Wall};
use steadyd::model::timeline::Timeline;
use steadyd::model::usage::By;
use steadyd::render::{json, terminal};
use steadyd::store::history::{Directory, FILE, Reader, Retention, StoreError, Watcher, Writer};

use super::remote::RUNTIME;
use crate::daemon::Daemon;
use crate::edits::Originals;
use crate::{SCRATCH, check};

const FIXTURE: &[u8] = include_bytes!("../../../fixtures/history/version-1.db");
const DAY: f64 = 86_400.0;
/// When the fixture's first boot began.
const BOOTED: Wall = Wall(1.7e9);
const WITH_FIGURES: [&str; 3] = ["seconds", "minutes", "run_details"];

/// A fresh copy, in a directory of that name.
fn copy(name: &str) -> PathBuf {
    let dir = SCRATCH.join(name);
    let _ = fs::remove_dir_all(&dir);
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join(FILE), FIXTURE).unwrap();
    dir
}

fn connect(dir: &Path) -> Connection {
    let db = Connection::open(dir.join(FILE)).unwrap();
    db.execute_batch("PRAGMA foreign_keys = OFF; BEGIN").unwrap();
    db
}

/// A line for each row, without its blob: `{TABLE: {"row": "1", COLUMN: …}}`.
pub static ROWS: LazyLock<Originals> = LazyLock::new(|| {
    let (db, mut lines) = (connect(&copy("rows")), Vec::new());
    let tables =
        ["boots", "workloads", "runs", "setups", "incidents", "incident_details", "events"];
    for table in tables.into_iter().chain(WITH_FIGURES) {
        let mut select = db.prepare(&format!("SELECT *, rowid || '' AS row FROM {table}")).unwrap();
        let names = Vec::from_iter(select.column_names().map(String::from));
        let line = |row: &rusqlite::Row<'_>| {
            let cell = |(at, name): (usize, &String)| {
                let value = match row.get_ref_unwrap(at) {
                    ValueRef::Text(text) if name == "record" => {
                        serde_json::from_slice(text).unwrap()
                    }
                    ValueRef::Text(text) => json!(String::from_utf8_lossy(text)),
                    ValueRef::Integer(number) => json!(number),
                    ValueRef::Real(number) => json!(number),
                    ValueRef::Null => Value::Null,
                    ValueRef::Blob(_) => return None,
                };
                Some((name.clone(), value))
            };
            Ok(json!({ table: Map::from_iter(names.iter().enumerate().filter_map(cell)) }))
        };
        lines.extend(select.query_map([], line).unwrap().map(Result::unwrap));
    }
    Originals::new([lines])
});

/// An edit that a column's type or a constraint forbids is left out.
pub fn rows(input: &[u8]) {
    let (sound, edited, dir) = (ROWS.edit(&[]), ROWS.edit(input), copy("store"));
    let db = connect(&dir);
    for (_, line) in sound.lines().zip(edited.lines()).filter(|(old, new)| old != new) {
        let Ok(Value::Object(line)) = serde_json::from_str(line) else { continue };
        let Some((table, Value::Object(row))) = line.iter().next() else { continue };
        for (column, value) in row {
            let cell = match value {
                Value::Null => Cell::Null,
                Value::String(text) => Cell::Text(text.clone()),
                Value::Number(it) => {
                    it.as_i64().map_or(Cell::Real(it.as_f64().unwrap()), Cell::Integer)
                }
                record => Cell::Text(record.to_string()),
            };
            let update = format!("UPDATE {table} SET {column} = ? WHERE rowid = ?");
            let _ = db.execute(&update, params![cell, row["row"].as_str()]);
        }
    }
    db.execute_batch("COMMIT").unwrap();
    drop(db);
    ask_everything(&dir);
    // The daemon of the fixture's last boot, started again, or that of a later boot.
    take_over(&dir, ["boot-2", "later"][usize::from(input.first().is_some_and(|it| it % 2 == 1))]);
}

/// Without their checksums.
pub fn blobs() -> Vec<Vec<u8>> {
    let db = connect(&copy("rows"));
    let of = |table| {
        let select = format!("SELECT substr(figures, 1, length(figures) - 4) FROM {table} LIMIT 5");
        let mut select = db.prepare(&select).unwrap();
        Vec::from_iter(select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap))
    };
    WITH_FIGURES.into_iter().flat_map(of).collect()
}

/// The input, with the right checksum, becomes the figures of the first rows.
pub fn figures(input: &[u8]) {
    let (blob, dir) = ([input, &crc32fast::hash(input).to_le_bytes()].concat(), copy("store"));
    let db = connect(&dir);
    for table in WITH_FIGURES {
        let update = format!(
            "UPDATE {table} SET figures = ? WHERE rowid IN (SELECT rowid FROM {table} LIMIT 2)"
        );
        db.execute(&update, [&blob]).unwrap();
    }
    db.execute_batch("COMMIT").unwrap();
    drop(db);
    ask_everything(&dir);
}

/// A command that reads the store a day later.
struct Store {
    reader: Reader,
    diagnoser: Diagnoser,
}

impl Store {
    fn open(dir: &Path) -> Result<Self, StoreError> {
        let at = Moment { monotonic: Monotonic(100.0), wall: BOOTED + DAY };
        let clock = Clock { boot_id: "later".into(), at, ..Clock::default() };
        Ok(Self {
            reader: Reader::open(dir, &clock, Watcher::Absent)?,
            diagnoser: Diagnoser::at(at),
        })
    }

    fn why(&self, question: &Question) {
        finish(recall::why(self, question), |why| check::answer(&why));
    }

    fn timeline(&self, question: &Question) {
        finish(recall::timeline(self, question), |timeline: Timeline| drop(json!(timeline)));
    }

    fn runs(&self, window: &Question) {
        let question = RunQuestion { window: window.clone(), before: None, limit: 40 };
        finish(recall::runs(self, &question), |all| {
            check::page(&terminal::runs::list(&all, window.since, check::PLAIN));
            check::json(&json::cleaned(&all));
        });
    }

    fn compare(&self, first: &str, second: &str) {
        finish(recall::comparison(self, first, second), |comparison| {
            check::page(&terminal::compare::comparison(&comparison, check::PLAIN));
            check::json(&json::cleaned(&json::comparison(&comparison)));
        });
    }
}

impl Memory for Store {
    fn with_answerer<T>(&self, ask: impl FnOnce(&Answerer<'_>) -> T) -> T {
        ask(&self.diagnoser.answerer())
    }

    fn extent(&self) -> Extent {
        let Ok(Reply::Extent(extent)) = self.reader.answer(&Query::Extent) else { unreachable!() };
        extent
    }

    async fn fetch(&self, query: Query) -> Result<Reply, Refusal> {
        self.reader.answer(&query).map_err(|error| Refusal::Unavailable(error.to_string()))
    }
}

fn finish<T>(answer: impl Future<Output = Result<T, Refusal>>, show: impl FnOnce(T)) {
    match RUNTIME.block_on(answer) {
        Ok(answer) => show(answer),
        Err(refusal) => check::lines(&Failure::from(refusal).message),
    }
}

fn of_run(name: &str) -> Question {
    Question { run: Some(name.into()), ..Question::default() }
}

fn ask_everything(dir: &Path) {
    let store = match Store::open(dir) {
        Ok(store) => store,
        Err(error) => return check::line(&error.to_string()),
    };
    let all = Question { since: 2.0 * DAY, ..Question::default() };
    let seconds = Question { since: 20.0, until: Some(BOOTED + 25.0), ..Question::default() };
    let workload = Question { workload: Some("7".into()), ..all.clone() };
    for question in [&all, &seconds, &workload, &of_run("r1"), &of_run("r2"), &of_run("train")] {
        store.why(question);
    }
    store.timeline(&all);
    store.timeline(&seconds);
    store.runs(&all);
    store.compare("r1", "r2");
    store.compare("r2", "r3");
    finish(recall::sums(&store, &all, By::User), |sums| {
        check::page(&terminal::usage::sums(&sums, check::PLAIN));
        check::json(&json::cleaned(&sums));
    });
}

/// A daemon opens it, goes on with its runs, writes and tidies.
fn take_over(dir: &Path, boot_id: &str) {
    let mut daemon = Daemon::new();
    daemon.sample(|_, _| {});
    let clock = |daemon: &Daemon| Clock {
        boot_id: boot_id.into(),
        at: daemon.report.snapshot.at,
        ..Clock::default()
    };
    let retention = Retention { max_bytes: 16 << 20, max_age: 900.0 };
    let opened = Writer::open(&mut Directory::take(dir).unwrap(), retention, &clock(&daemon));
    let Ok((mut writer, opened)) = opened else { return };
    daemon.diagnoser.resume(opened.open_runs);
    (0..2).for_each(|_| daemon.sample(|_, _| {}));
    let _ = writer.write(&daemon.diagnoser.export(Monotonic::LONG_AGO), &clock(&daemon));
}

fn sound_store() -> Store {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| copy("sound"));
    Store::open(&DIR).unwrap()
}

fn two_lines(input: &[u8]) -> (String, String) {
    let text = String::from_utf8_lossy(input);
    let (first, second) = text.split_once('\n').unwrap_or((&text, ""));
    (first.into(), second.into())
}

/// Two names, as `compare` takes them. They also serve for `--run` and `--workload`.
pub fn run_names(input: &[u8]) {
    let (store, (first, second)) = (sound_store(), two_lines(input));
    store.why(&of_run(&first));
    store.compare(&first, &second);
    store.runs(&Question { since: 2.0 * DAY, workload: Some(second), ..Question::default() });
}

/// `--since`, and then `--until`.
pub fn times(input: &[u8]) {
    let (since, until) = two_lines(input);
    let since = when::since(&since).inspect_err(|error| check::line(error));
    let until = when::time(&until).inspect_err(|error| check::line(error)).ok();
    let Ok(Ok(since)) = since.map(|since| since.seconds(until)) else { return };
    assert!((1.0..=LONGEST_SECONDS as f64).contains(&since));
    let (store, question) = (sound_store(), Question { since, until, ..Question::default() });
    store.why(&question);
    store.timeline(&question);
    store.runs(&question);
}
