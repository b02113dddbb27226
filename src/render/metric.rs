//! A metric as a row of data: its name, its help, and how to read it from a report.
//!
//! Series are built afresh from each report, so nothing lingers, and `prometheus` only encodes.

use prometheus::proto::{self, MetricFamily, MetricType};

use crate::model::histogram::Histogram;
use crate::model::report::Report;
use crate::model::time::Wall;

/// A part of a report that metrics are read from. There may be none of it, or many.
pub trait Scope: 'static {
    /// The labels that tell one from another.
    const LABELS: &'static [&'static str] = &[];

    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self));
}

impl Scope for Report {
    fn each(report: &Report, visit: &mut dyn FnMut(&[&str], &Self)) {
        visit(&[], report);
    }
}

/// Declares that a type is in the report at most once, and where.
macro_rules! at_most_one {
    ($($part:ty: |$snapshot:ident| $place:expr;)*) => {$(
        impl crate::render::metric::Scope for $part {
            fn each(report: &crate::model::report::Report, visit: &mut dyn FnMut(&[&str], &Self)) {
                let $snapshot = &report.snapshot;
                $place.iter().for_each(|part| visit(&[], part));
            }
        }
    )*};
}
pub(super) use at_most_one;

/// A number, or `None` for no series.
pub trait Sample {
    fn value(self) -> Option<f64>;
}

macro_rules! samples {
    ($($number:ty),*) => {$(
        impl Sample for $number {
            fn value(self) -> Option<f64> {
                Some(self as f64)
            }
        }
    )*};
}
samples!(f64, u64, u32, i32, usize);

impl Sample for Wall {
    fn value(self) -> Option<f64> {
        Some(self.0)
    }
}

impl Sample for bool {
    fn value(self) -> Option<f64> {
        Some(self.into())
    }
}

impl<T: Sample> Sample for Option<T> {
    fn value(self) -> Option<f64> {
        self?.value()
    }
}

pub struct Heading {
    pub name: String,
    pub help: &'static str,
    kind: MetricType,
}

type Collect = Box<dyn Fn(&Report, &mut Series<'_>) + Send + Sync>;

pub struct Metric {
    pub heading: Heading,
    pub labels: Vec<&'static str>,
    collect: Collect,
}

fn heading(kind: MetricType, name: &str, help: &'static str) -> Heading {
    // The process metrics have the names that every exporter gives them.
    let prefix = if name.starts_with("process_") { "" } else { "steadyd_" };
    Heading { name: format!("{prefix}{name}"), help, kind }
}

pub fn counter(name: &str, help: &'static str) -> Heading {
    heading(MetricType::COUNTER, name, help)
}

pub fn gauge(name: &str, help: &'static str) -> Heading {
    heading(MetricType::GAUGE, name, help)
}

pub fn histogram(name: &str, help: &'static str) -> Heading {
    heading(MetricType::HISTOGRAM, name, help)
}

impl Heading {
    pub fn kind(&self) -> &'static str {
        match self.kind {
            MetricType::COUNTER => "counter",
            MetricType::HISTOGRAM => "histogram",
            _ => "gauge",
        }
    }

    /// One series for each `T`.
    pub fn of<T: Scope, V: Sample>(self, read: impl Fn(&T) -> V + Send + Sync + 'static) -> Metric {
        self.by(&[], move |item: &T, series| series.add(&[], read(item)))
    }

    /// Any number of series for each `T`, told apart by `labels`.
    pub fn by<T: Scope>(
        self,
        labels: &[&'static str],
        read: impl Fn(&T, &mut Series<'_>) + Send + Sync + 'static,
    ) -> Metric {
        let collect = move |report: &Report, series: &mut Series<'_>| {
            T::each(report, &mut |outer, item| {
                series.outer = outer.iter().map(|value| (*value).to_owned()).collect();
                read(item, series);
            });
        };
        Metric { heading: self, labels: [T::LABELS, labels].concat(), collect: Box::new(collect) }
    }
}

/// The series of one metric, as they are gathered.
pub struct Series<'a> {
    metric: &'a Metric,
    outer: Vec<String>,
    found: Vec<proto::Metric>,
}

impl Series<'_> {
    fn labelled(&self, values: &[&str]) -> proto::Metric {
        debug_assert_eq!(self.outer.len() + values.len(), self.metric.labels.len());
        let values = self.outer.iter().map(String::as_str).chain(values.iter().copied());
        let pair = |(name, value): (&&str, &str)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name((*name).to_owned());
            pair.set_value(value.to_owned());
            pair
        };
        let mut series = proto::Metric::default();
        series.set_label(self.metric.labels.iter().zip(values).map(pair).collect());
        series
    }

    pub fn add(&mut self, labels: &[&str], sample: impl Sample) {
        let Some(value) = sample.value().filter(|value| value.is_finite()) else { return };
        let mut series = self.labelled(labels);
        if self.metric.heading.kind == MetricType::COUNTER {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            series.set_counter(counter);
        } else {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            series.set_gauge(gauge);
        }
        self.found.push(series);
    }

    pub fn add_histogram(&mut self, labels: &[&str], source: &Histogram) {
        let bucket = |(bound, count)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(count);
            bucket
        };
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(source.cumulative().map(bucket).collect());
        histogram.set_sample_count(source.count());
        histogram.set_sample_sum(source.sum);
        let mut series = self.labelled(labels);
        series.set_histogram(histogram);
        self.found.push(series);
    }
}

impl Metric {
    /// `None` when there is no series, which the encoder would refuse.
    pub fn family(&self, report: &Report) -> Option<MetricFamily> {
        let mut series = Series { metric: self, outer: Vec::new(), found: Vec::new() };
        (self.collect)(report, &mut series);
        (!series.found.is_empty()).then(|| {
            let mut family = MetricFamily::default();
            family.set_name(self.heading.name.clone());
            family.set_help(self.heading.help.to_owned());
            family.set_field_type(self.heading.kind);
            family.set_metric(series.found);
            family
        })
    }
}
