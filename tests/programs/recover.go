// Recovers from nil dereferences, in a program that is linked with libc.
package main

// static int one(void) { return 1; }
import "C"
import "fmt"

func attempt(pointer *int) (value int) {
	defer func() {
		if recover() != nil {
			value = int(C.one())
		}
	}()
	return *pointer
}

func main() {
	total := 0
	for i := 0; i < 1000; i++ {
		total += attempt(nil)
	}
	fmt.Println(total)
}
