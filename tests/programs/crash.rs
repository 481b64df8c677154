// Overflows the stack of a thread.
#[inline(never)]
fn guilty_recurse(depth: u64) -> u64 {
    let room = [depth; 32];
    if depth == u64::MAX {
        return 0;
    }
    guilty_recurse(depth + 1) + unsafe { std::ptr::read_volatile(&room[3]) }
}

fn main() {
    let result = std::thread::spawn(|| guilty_recurse(0)).join();
    println!("{:?}", result.ok());
}
