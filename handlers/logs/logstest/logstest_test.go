package logstest

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/handlers/logs"
)

// A flawed store fails the subtest that its flaw is named for.
type flawed struct {
	logs.Memory
	flaw    string
	deleted sync.Map // of logs' names
}

func (f *flawed) Own(ctx context.Context) (int64, error) {
	switch f.flaw {
	case "OwnRaisesTheEpoch", "AnOldEpochChangesNothing":
		return 0, nil
	}
	return f.Memory.Own(ctx)
}

func (f *flawed) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	if f.flaw == "NoWriteLandsAfterOwnReturns" && len(chunks) == 1 && chunks[0].Offset > 0 {
		time.Sleep(20 * time.Millisecond) // between its check of the epoch and its write
		epoch, _ = f.Memory.Own(ctx)
	}
	if _, ended := f.deleted.Load(chunks[0].Log); ended {
		return nil // it still knows where the log ended, and takes the chunks for repeats
	}
	if held, _ := f.Read(ctx, chunks[0].Log, chunks[0].Offset, 1); len(held) > 0 {
		return nil // it skips the whole append for one repeat
	}
	return f.Memory.Append(ctx, epoch, chunks)
}

func (f *flawed) Read(ctx context.Context, log string, offset int64, maxBytes int) ([]logs.Chunk, error) {
	if f.flaw == "ReadKeepsNearItsLimit" {
		maxBytes = 1 << 30
	}
	chunks, err := f.Memory.Read(ctx, log, offset, maxBytes)
	if f.flaw == "ReadStartsAtTheChunkThatHoldsTheOffset" {
		chunks = slices.DeleteFunc(slices.Clone(chunks), func(c logs.Chunk) bool { return c.Offset < offset })
	}
	return chunks, err
}

func (f *flawed) Trim(ctx context.Context, epoch int64, log string, offset int64) error {
	return f.Memory.Trim(ctx, epoch, log, offset+2) // it takes the chunk that holds the offset too
}

func (f *flawed) Delete(ctx context.Context, epoch int64, log string) error {
	f.deleted.Store(log, true)
	return f.Memory.Delete(ctx, epoch, log)
}

func TestTheSuiteFindsFlaws(t *testing.T) {
	if flaw := os.Getenv("STORE_FLAW"); flaw != "" {
		store := &flawed{flaw: flaw}
		TestStore(t, func(*testing.T) logs.Store { return store })
		return
	}
	for flaw, rule := range map[string]string{
		"OwnRaisesTheEpoch":                      "must return a higher epoch",
		"AnOldEpochChangesNothing":               "Append with an old epoch",
		"NoWriteLandsAfterOwnReturns":            "may land once Own has returned",
		"ReadKeepsNearItsLimit":                  "should stop once it has",
		"ReadStartsAtTheChunkThatHoldsTheOffset": "a Read at offset 1 must start",
		"ARepeatedAppendStoresNothingTwice":      "must store the rest",
		"TrimKeepsWhatIsAboveTheOffset":          "must keep every chunk",
		"DeleteRemovesOneLog":                    "must start again",
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name()+"/"+flaw)
		child.Env = append(os.Environ(), "STORE_FLAW="+flaw)
		output, err := child.CombinedOutput()
		require.Error(t, err, flaw)
		assert.Contains(t, string(output), rule)
	}
}
