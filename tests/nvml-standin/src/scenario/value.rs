//! The right-hand side of a line.

use crate::status::{Result, Status};
use crate::symbols;

#[derive(Clone, Copy)]
pub enum Kind {
    Success,
    Number,
    Flag,
    Counter,
    Float,
    Text,
    Pci,
    Processes,
    Symbols,
    Fault,
}

#[derive(PartialEq)]
pub enum Value {
    Number(u64),
    /// With no base, it goes on from where the line before it had got to.
    Rising {
        base: Option<u64>,
        per_second: u64,
    },
    Float(f64),
    Text(String),
    Pci([u32; 4]),
    Processes(Vec<(u32, u64)>),
    Symbols(Vec<String>),
    Fault(Fault),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    Hang,
    Crash,
    Delay(u64),
}

impl Kind {
    /// `None` is a mistake in the scenario; `Some(Err(_))` is an error that it asks for.
    pub fn parse(self, text: &str) -> Option<Result<Value>> {
        match text.strip_prefix("error:") {
            Some(name) => Status::error(name).map(Err),
            None if text == "unsupported" => Some(Err(Status::NOT_SUPPORTED)),
            None => self.value(text).map(Ok),
        }
    }

    fn value(self, text: &str) -> Option<Value> {
        match self {
            Self::Success => (text == "ok").then_some(Value::Number(0)),
            Self::Number => number(text).map(Value::Number),
            Self::Flag => Some(Value::Number(text.parse::<bool>().ok()?.into())),
            Self::Counter => counter(text),
            Self::Float => text.parse().ok().map(Value::Float),
            Self::Text => Some(Value::Text(text.to_owned())),
            Self::Pci => pci(text).map(Value::Pci),
            Self::Processes => list(text, process).map(Value::Processes),
            Self::Symbols => list(text, |name| symbols::exists(name).then(|| name.to_owned()))
                .map(Value::Symbols),
            Self::Fault => fault(text).map(Value::Fault),
        }
    }

    pub fn expected(self) -> &'static str {
        match self {
            Self::Success => "ok",
            Self::Number => "a whole number",
            Self::Flag => "true, false",
            Self::Counter => "N, N+RATE/s, +RATE/s",
            Self::Float => "a number",
            Self::Text => "text",
            Self::Pci => "DOMAIN:BUS:DEVICE.FUNCTION in hex",
            Self::Processes => "a list of PID:BYTES",
            Self::Symbols => "a list of exported symbols",
            Self::Fault => "hang, crash, delay:MS, none",
        }
    }
}

fn number(text: &str) -> Option<u64> {
    let digits = text.trim().replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
}

fn counter(text: &str) -> Option<Value> {
    let Some((base, rate)) = text.split_once('+') else {
        return number(text).map(Value::Number);
    };
    let base = if base.is_empty() { None } else { Some(number(base)?) };
    let per_second = number(rate.strip_suffix("/s")?)?;
    Some(Value::Rising { base, per_second })
}

fn pci(text: &str) -> Option<[u32; 4]> {
    let parts = text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    parts.collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn list<T>(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    text.split_terminator(',').map(str::trim).map(item).collect()
}

fn process(text: &str) -> Option<(u32, u64)> {
    let (pid, bytes) = text.split_once(':')?;
    let bytes = if bytes == "unavailable" { u64::MAX } else { number(bytes)? };
    Some((pid.parse().ok()?, bytes))
}

fn fault(text: &str) -> Option<Fault> {
    match text {
        "none" => Some(Fault::None),
        "hang" => Some(Fault::Hang),
        "crash" => Some(Fault::Crash),
        _ => number(text.strip_prefix("delay:")?).map(Fault::Delay),
    }
}
