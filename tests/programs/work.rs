//! Threads, each with the runtime's own signal stack, and a caught panic.
use std::{panic, thread};

#[inline(never)]
fn count_primes(limit: u64) -> usize {
    (2..limit)
        .filter(|n| (2..).take_while(|d| d * d <= *n).all(|d| n % d != 0))
        .count()
}

fn main() {
    let threads: Vec<_> = (1..5)
        .map(|i| thread::spawn(move || count_primes(i * 200_000)))
        .collect();
    for thread in threads {
        println!("{}", thread.join().unwrap());
    }
    println!("{}", panic::catch_unwind(|| panic!("planned")).is_err());
}
