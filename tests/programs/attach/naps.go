// Twenty goroutines are inside nap at once, on fewer threads. Each returns its argument.
package main

import (
	"sync"
	"time"
)

//go:noinline
func nap(id int) int {
	time.Sleep(time.Duration(10+id) * time.Millisecond)
	return id
}

func main() {
	var group sync.WaitGroup

	for id := 0; id < 20; id++ {
		group.Add(1)
		go func(id int) {
			defer group.Done()
			nap(id)
		}(id)
	}
	group.Wait()
}
