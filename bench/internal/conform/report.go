package conform

import (
	"bufio"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/sluice/sluice/bench/internal/target"
)

// Status is how a case ended.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Differs Status = "differs" // not Kafka's answer, but one that clients accept
	Skipped Status = "skipped"
	Failed  Status = "FAILED"
)

// Result is a case and how it ended.
type Result struct {
	Case
	Status Status `json:"status"`
	Why    string `json:"why,omitempty"`
}

// Report is a whole run.
type Report struct {
	Server     string   `json:"server"`
	Results    []Result `json:"results"`
	advertised target.Versions
}

// With returns the results that have a status.
func (r Report) With(status Status) (results []Result) {
	for _, result := range r.Results {
		if result.Status == status {
			results = append(results, result)
		}
	}
	return results
}

// WriteText lists what passed by API, then the skipped cases by reason, then each of the rest.
func (r Report) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	writeGrouped(out, r.With(Passed), func(r Result) (string, string) { return path.Dir(r.Name), path.Base(r.Name) })
	writeGrouped(out, r.With(Skipped), func(r Result) (string, string) { return r.Why, r.Name })
	for _, result := range append(r.With(Differs), r.With(Failed)...) {
		fmt.Fprintf(out, "%-8s %s: %s\n         rule: %s\n", result.Status, result.Name, result.Why, result.Rule)
	}
	fmt.Fprintf(out, "\n%s: %d passed, %d differ, %d skipped, %d failed\n", r.Server,
		len(r.With(Passed)), len(r.With(Differs)), len(r.With(Skipped)), len(r.With(Failed)))
	return out.Flush()
}

func writeGrouped(out io.Writer, results []Result, split func(Result) (heading, item string)) {
	var headings []string
	items := map[string][]string{}
	for _, r := range results {
		heading, item := split(r)
		if items[heading] == nil {
			headings = append(headings, heading)
		}
		items[heading] = append(items[heading], item)
	}
	for _, heading := range headings {
		fmt.Fprintf(out, "%-8s %s: %s\n", results[0].Status, heading, strings.Join(items[heading], " "))
	}
}
