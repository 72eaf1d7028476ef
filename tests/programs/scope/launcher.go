// Runs its first argument as a child, and then becomes its second.
package main

import (
	"os"
	"syscall"
)

func main() {
	child, _ := syscall.ForkExec(os.Args[1], os.Args[1:2], nil)
	syscall.Wait4(child, nil, 0, nil)
	panic(syscall.Exec(os.Args[2], os.Args[2:], nil))
}
