// Like child.c.
package main

import (
	"encoding/binary"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"unsafe"
)

var isReady uint64

func init() { runtime.LockOSThread() }

//go:noinline
func spin() {
	for {
		atomic.StoreUint64(&isReady, 1)
	}
}

//go:noinline
func inner() {
	if os.Args[1] == "spin" {
		spin()
	}
	atomic.StoreUint64(&isReady, 1)
	syscall.RawSyscall6(syscall.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
}

//go:noinline
func outer() { inner() }

func main() {
	binary.Write(os.Stdout, binary.LittleEndian, uint64(uintptr(unsafe.Pointer(&isReady))))
	outer()
}
