//! Requests that wait behind Rust's Mutex, or for a reply on a channel. The loop of requests and
//! its zones are those of hosts/lib_chain_harness.c.

use std::hint::black_box;
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::Mutex;
use std::thread;

const PLANTED_NS: i64 = 20_000_000;
const CLOCK_THREAD_CPUTIME_ID: i32 = 3;

extern "C" {
    fn chain_is_preparing() -> bool;
    fn chain_serve(prepare: Option<extern "C" fn()>, handle: extern "C" fn(bool));
    fn clock_gettime(clock: i32, now: *mut [i64; 2]) -> i32;
}

static TABLE: Mutex<u64> = Mutex::new(0);
static HELPER: Mutex<Option<(Sender<bool>, Receiver<()>)>> = Mutex::new(None);

fn cpu_ns() -> i64 {
    let mut now = [0; 2];
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now[0] * 1_000_000_000 + now[1]
}

#[inline(never)]
fn planted_compact() {
    while unsafe { chain_is_preparing() } {}
    let end_ns = cpu_ns() + PLANTED_NS;
    while cpu_ns() < end_ns {
        for step in 0..300_000 {
            black_box(step);
        }
    }
}

fn helper_start(name: &str, turn: fn(bool, &Sender<()>)) {
    let (ask, asked) = channel();
    let (reply, replies) = channel();
    *HELPER.lock().unwrap() = Some((ask, replies));
    let run = move || asked.iter().for_each(|is_slow| turn(is_slow, &reply));
    thread::Builder::new().name(name.into()).spawn(run).unwrap();
}

#[inline(never)]
extern "C" fn ask_helper(is_slow: bool) {
    let helper = HELPER.lock().unwrap();
    let (ask, replies) = helper.as_ref().unwrap();
    ask.send(is_slow).unwrap();
    replies.recv().unwrap();
}

fn compactor_turn(_: bool, reply: &Sender<()>) {
    let _table = TABLE.lock().unwrap();
    reply.send(()).unwrap();
    planted_compact();
}

extern "C" fn compactor_cue() {
    ask_helper(true);
}

extern "C" fn update_table(_: bool) {
    *TABLE.lock().unwrap() += 1;
}

fn worker_turn(is_slow: bool, reply: &Sender<()>) {
    if is_slow {
        planted_compact();
    }
    reply.send(()).unwrap();
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("rust_mutex") => {
            helper_start("compactor", compactor_turn);
            unsafe { chain_serve(Some(compactor_cue), update_table) }
        }
        Some("rust_channel") => {
            helper_start("worker", worker_turn);
            unsafe { chain_serve(None, ask_helper) }
        }
        Some(other) => panic!("no scenario is called {}", other),
        None => println!("rust_mutex\nrust_channel"),
    }
}
