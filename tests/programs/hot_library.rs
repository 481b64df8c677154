// Spends its time in the standard library's code: inlined, and then called. Takes the rounds of each.
use std::hint::black_box;

#[inline(never)]
fn count_ones(values: &[u64]) -> usize {
    values.iter().copied().map(black_box).map(u64::count_ones).max().unwrap() as usize // counts
}

#[inline(never)]
fn put_in_order(values: &mut [u64]) -> u64 {
    values.sort_unstable(); // sorts
    values[0]
}

fn main() {
    let rounds: Vec<u64> = std::env::args().skip(1).map(|text| text.parse().unwrap()).collect();
    let values: Vec<u64> = (0..100_000u64).map(|i| (i * i).wrapping_mul(0x9e3779b97f4a7c15)).collect();
    for _ in 0..rounds[0] {
        black_box(count_ones(black_box(&values)));
    }
    for _ in 0..rounds[1] {
        black_box(put_in_order(&mut values.clone()));
    }
}
