// An HTTP server that computes for each request.
package main

import (
	"fmt"
	"net/http"
	"os"
)

//go:noinline
func checksum(rounds int) uint32 {
	sum := uint32(1)
	for i := 0; i < rounds; i++ {
		sum = sum*31 + uint32(i)
	}
	return sum
}

func answer(writer http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(writer, checksum(2000000))
}

func main() {
	panic(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(answer)))
}
