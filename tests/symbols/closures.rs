// Two closures of one function, with one more inside the second.
#[inline(never)]
fn call(work: &dyn Fn(u64) -> u64) -> u64 {
    work(unsafe { std::ptr::read_volatile(&3) })
}

fn main() {
    let seed = std::env::args().count() as u64;
    let sum = call(&|it| it * seed) + call(&|it| it + call(&|inner| inner / seed));
    println!("{}", sum);
}
