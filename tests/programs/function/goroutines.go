// The stack moves under deep, and goroutines change threads inside sleeps.
package main

import (
	"sync"
	"time"
)

//go:noinline
func deep(n int) int {
	var pad [64]int
	pad[n%64] = 1
	if n == 0 {
		return 0
	}
	return deep(n-1) + pad[n%64]
}

//go:noinline
func sleeps(n int) int {
	time.Sleep(time.Millisecond)
	return n
}

//go:noinline
func recovers() (result int) {
	defer func() {
		recover()
		result = 7
	}()
	panic("on purpose")
}

type store struct{ total int }

//go:noinline
func (s *store) put(key string, weight float64, values []int, count int32) int {
	s.total += len(key) + int(weight) + len(values) + int(count)
	return s.total
}

func main() {
	var group sync.WaitGroup
	for n := 0; n < 20; n++ {
		group.Add(1)
		go func(n int) { sleeps(n); group.Done() }(n)
	}
	group.Wait()
	println("ok", deep(500), recovers(), new(store).put("apple pie"[:5], 2, make([]int, 3, 4), -6))
}
