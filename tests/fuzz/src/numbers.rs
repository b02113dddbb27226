//! A mutation that libFuzzer lacks: numbers in the text become ones that break arithmetic.

const EDGES: &[&str] = &[
    "0",
    "1",
    "-1",
    "8191",
    "65536",
    "1000000000",
    "4294967295",
    "17592186044416",
    "9007199254740991",
    "18014398509481983",
    "9223372036854775807",
    "18446744073709551615",
    "18446744073709551616",
    "1e-320",
    "1e308",
    "inf",
    "NaN",
];

/// The new size. `None` leaves this turn, like two in three, to libFuzzer.
pub fn swap(data: &mut [u8], size: usize, seed: u32) -> Option<usize> {
    let mut left = seed as usize;
    let mut choose = |among: usize| {
        let choice = left.checked_rem(among)?;
        left /= among;
        Some(choice)
    };
    let text = data.get(..size).filter(|_| choose(3) == Some(0))?;
    let edge = EDGES[choose(EDGES.len())?].as_bytes();
    // A sum overflows only when several of its terms are large.
    let count = [1, 1, 1, 2, 4, size][choose(6)?];

    let is_inside = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let mut runs: Vec<&[u8]> = text.chunk_by(|a, b| is_inside(a) == is_inside(b)).collect();
    let numbers = Vec::from_iter(runs.iter_mut().filter(|run| run[0].is_ascii_digit()));
    let first = choose(numbers.len())?;
    numbers.into_iter().skip(first).take(count).for_each(|number| *number = edge);
    let changed = runs.concat();
    data.get_mut(..changed.len())?.copy_from_slice(&changed);
    Some(changed.len())
}
