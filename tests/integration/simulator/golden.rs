//! Holds the last answer of every node that a test simulates to a stored one.

use std::cell::RefCell;

use steadyd::model::answer::Answer;
use steadyd::render::terminal::{self, Style};

thread_local! {
    static ANSWERS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// When it goes, the answers noted since its start are compared with the test's golden file.
pub struct Golden(());

impl Golden {
    pub fn start() -> Self {
        ANSWERS.take();
        Self(())
    }
}

impl Drop for Golden {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let thread = std::thread::current();
        let test = thread.name().unwrap().trim_start_matches("scenarios::").replace("::", "-");
        let numbered = |(at, answer)| format!("==== node {} ====\n{answer}", at + 1);
        let text: String = ANSWERS.take().into_iter().enumerate().map(numbered).collect();
        insta::with_settings!({
            snapshot_path => "../scenarios/golden",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(test, text) });
    }
}

/// What the terminal shows, and then the figures that it rounds or leaves out.
pub fn note(why: &Answer, ever_raised: &[String]) {
    let mut text = terminal::why::answer(why, Style { colour: false, width: 1000 });
    let joined = |items: Vec<String>| items.join(", ");
    let idle = why.idle.iter().filter(|share| share.seconds >= 0.005);
    let idle = joined(idle.map(|share| format!("{} {:.2}", share.cause, share.seconds)).collect());
    text += &format!(
        "-- observed {:.2}, held {:.2}, busy {:.2}, waiting {:.2}; idle: {idle}\n",
        why.observed_seconds, why.held_seconds, why.busy_seconds, why.waiting_seconds
    );
    for each in &why.workloads {
        let stalls = each.stalls.iter().filter(|(_, seconds)| **seconds >= 0.005);
        let stalls =
            joined(stalls.map(|(cause, seconds)| format!("{cause} {seconds:.2}")).collect());
        text.extend((!stalls.is_empty()).then(|| format!("-- {}: {stalls}\n", each.title)));
    }
    text.extend(
        (!ever_raised.is_empty()).then(|| format!("-- raised: {}\n", ever_raised.join(", "))),
    );
    ANSWERS.with_borrow_mut(|answers| answers.push(text));
}
