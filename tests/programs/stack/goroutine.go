// Prints the callers of leaf() in a goroutine, as Go's own unwinder finds them.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func leaf() {
	callers := make([]uintptr, 16)
	for _, pc := range callers[:runtime.Callers(2, callers)] {
		fmt.Println(runtime.FuncForPC(pc - 1).Name())
	}
}

var done = make(chan bool)

//go:noinline
func middle() {
	leaf()
	done <- true
}

func main() {
	go middle()
	<-done
}
