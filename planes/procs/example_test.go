package procs_test

import (
	"fmt"
	"log"
	"runtime"

	"github.com/sluice/sluice/planes/procs"
)

func ExampleSet() {
	n, err := procs.Set()
	if err != nil {
		log.Printf("the CPU quota is unknown: %v", err)
	}
	fmt.Println(n == runtime.GOMAXPROCS(0))
	// Output: true
}
