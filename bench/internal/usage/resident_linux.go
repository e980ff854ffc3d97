package usage

import (
	"fmt"
	"os"
)

func residentBytes() (int64, error) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, err
	}
	var totalPages, residentPages int64
	_, err = fmt.Sscan(string(statm), &totalPages, &residentPages)
	return residentPages * int64(os.Getpagesize()), err
}
