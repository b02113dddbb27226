//! A reply comes from another machine, and may hold anything.

use serde_json::{Value, json};
use steadyd::model::cause::Cause;
use steadyd::model::part::Parts;
use steadyd::render::{json, terminal};

use crate::simulator::fleet::{Fleet, HEALTHY, Step, compare, hear};
use crate::simulator::job::noise;

/// Replaces about this share of the numbers, texts and lists.
fn damage(value: &mut Value, share: f64, seed: &mut u64) {
    *seed += 2;
    let (is_hit, choice) = (noise(*seed) < share, (noise(*seed + 1) * 6.0) as usize);
    match value {
        Value::Number(number) if is_hit && number.is_f64() => {
            *value = json!([0.0, -0.5, 1e-30, 0.003, 77.0, 9e8][choice]);
        }
        Value::String(text) if text.contains(' ') => text.push_str("\x1b[2J\u{202e}"),
        Value::Array(items) if is_hit && choice == 0 => items.clear(),
        Value::Array(items) => items.iter_mut().for_each(|it| damage(it, share, seed)),
        Value::Object(fields) => fields.values_mut().for_each(|it| damage(it, share, seed)),
        _ => {}
    }
}

#[test]
fn any_reply_that_is_accepted_gives_an_answer_in_plain_text() {
    let late = Step { idle: 0.3, cause: Some(Cause::DiskIo), ..HEALTHY };
    let fleet = Fleet::new(3, 1, 0.2).run(20, |_| HEALTHY);
    let sound = hear(&fleet.run(20, |at| if at.node == 1 { late } else { HEALTHY }).nodes, 900.0);
    let (mut seed, mut accepted) = (0, 0);
    for round in 0..300 {
        let mut heard = sound.clone();
        for each in &mut heard {
            let mut value = json!(each.reply.as_ref().unwrap());
            damage(&mut value, [0.002, 0.02, 0.1][round % 3], &mut seed);
            let parts = serde_json::from_value(value).ok().filter(Parts::is_plausible);
            accepted += usize::from(parts.is_some());
            each.reply = parts.ok_or("refused".into());
        }
        let why = compare(heard, 900.0);
        let style = terminal::Style { colour: false, width: 100 };
        let shown = terminal::fleet::answer(&why, style) + &json::fleet(&why).to_string();
        assert!(
            !["\x1b", "\\u001b", "\u{202e}", "NaN"].iter().any(|it| shown.contains(it)),
            "{shown}"
        );
    }
    assert!(accepted > 300, "{accepted}");
}
