// Goroutines on small stacks, preempted by the runtime's own signal, and a recovered fault.
package main

import (
	"fmt"
	"os/user"
	"runtime"
)

func countPrimes(limit int, counts chan<- int) {
	count := 0
	for n := 2; n < limit; n++ {
		d := 2
		for d*d <= n && n%d != 0 {
			d++
		}
		if d*d > n {
			count++
		}
	}
	counts <- count
}

func main() {
	defer func() { fmt.Println(recover() != nil) }()
	counts := make(chan int)
	for i := 0; i < 64; i++ {
		go countPrimes(100000+i, counts)
	}
	sum := 0
	for i := 0; i < 64; i++ {
		runtime.GC()
		sum += <-counts
	}
	_, err := user.LookupId("0") // through the C library
	fmt.Println(sum, err)
	var nothing *int
	fmt.Println(*nothing)
}
