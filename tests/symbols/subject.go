// Has calls that are inlined, one inside another.
package main

var total int

func add(n int) { total += n * total }

func twice(n int) {
	add(n)
	add(n + 3)
}

func main() {
	for i := 0; i < total; i++ {
		twice(i)
	}
}
