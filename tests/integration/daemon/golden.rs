//! `/metrics` against stored answers: a row for each series, a column for each snapshot or GPU.

use steadyd::render::catalogue::CATALOGUE;

use crate::support::{Metrics, Node, Series, files_below, in_repository};

/// These follow the clock or the test machine.
const VARYING: &[&str] = &["wakeup_", "shm_", "nvml_call", "gpu_busy_", "gpu_observed_"];

/// The steady series of some sections of the catalogue.
fn series_of(metrics: &Metrics, titles: &[&str]) -> Vec<Series> {
    let section = |title: &&str| CATALOGUE.iter().find(|section| section.title == *title).unwrap();
    let names = titles.iter().flat_map(|title| &section(title).metrics).map(|m| &m.heading.name);
    let series = names.flat_map(|name| metrics.0.iter().filter(move |series| series.name == *name));
    let varies = |series: &Series| VARYING.iter().any(|name| series.short_name().starts_with(name));
    series.filter(|series| !varies(series)).cloned().collect()
}

/// `-` is no series, and a value that all columns share is given once.
fn side_by_side(columns: &[Vec<Series>]) -> String {
    let mut rows: Vec<(String, Vec<String>)> = Vec::new();
    for (column, all) in columns.iter().enumerate() {
        for series in all {
            let name = series.to_string();
            let row = rows.iter().position(|row| row.0 == name).unwrap_or_else(|| {
                rows.push((name, vec!["-".into(); columns.len()]));
                rows.len() - 1
            });
            rows[row].1[column] = series.value.to_string();
        }
    }
    rows.sort();
    let line = |(name, values): &(String, Vec<String>)| {
        let same = values.iter().all(|value| *value == values[0]);
        format!("{name}: {}\n", if same { values[0].clone() } else { values.join(" ") })
    };
    rows.iter().map(line).collect()
}

#[test]
fn each_snapshot_gives_its_stored_host_metrics() {
    let files = files_below(&in_repository("tests/fixtures/snapshots"), "txt");
    let names: Vec<_> = files.iter().map(|f| f.file_stem().unwrap().to_str().unwrap()).collect();
    let sections =
        ["Memory", "Transparent huge pages", "Compaction and reclaim", "Swap", "Latency"];
    let scrape = |name: &&str| series_of(&Node::new(name).start().metrics(), &sections);
    let table = side_by_side(&names.iter().map(scrape).collect::<Vec<_>>());
    insta::assert_snapshot!("host", format!("snapshot: {}\n{table}", names.join(" ")));
}

#[test]
fn a_busy_node_gives_its_stored_gpu_metrics() {
    let node = Node::with_gpus("busy-8gpu");
    // Activity needs two samples.
    let metrics = node.start().metrics_when("activity", |m| m.count("gpu_activity_ratio") == 32);
    let mut columns = vec![Vec::new(); 8];
    for mut series in series_of(&metrics, &["GPUs", "GPU health and links"]) {
        let Some(gpu) = series.label("gpu").map(|gpu| gpu.parse::<usize>().unwrap()) else {
            columns.iter_mut().for_each(|column| column.push(series.clone()));
            continue;
        };
        let uuid = format!("GPU-00000000-0000-0000-0000-{gpu:012}");
        assert_eq!(series.label("uuid"), Some(uuid.as_str()), "{series}");
        series.labels.retain(|(label, _)| label != "gpu" && label != "uuid");
        columns[gpu].push(series);
    }
    insta::assert_snapshot!("busy-8gpu", side_by_side(&columns));
}
