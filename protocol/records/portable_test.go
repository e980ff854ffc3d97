package records_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batchtest/forms"
	"github.com/sluice/sluice/protocol/records"
)

// onceAccepted are the forms that Produce refuses but that an earlier release may have stored.
var onceAccepted = []string{
	"gzip two members", "gzip empty member first",
	"snappy xerial version 0", "snappy xerial version 2", "snappy xerial that needs version 2",
	"snappy xerial with little-endian versions",
	"lz4 an empty uncompressed block", "lz4 an empty compressed block", "lz4 a block that ends with a match",
	"lz4 a block that ends with one literal", "lz4 a block that ends with four literals",
	"lz4 a full block with a late match", "lz4 linked blocks", "lz4 one linked block",
	"lz4 a match across linked blocks", "lz4 two frames", "lz4 empty frame first", "lz4 empty frame last",
	"lz4 skippable frame first", "lz4 skippable frame last", "lz4 legacy frame",
}

func TestProduceAcceptsOnlyFormsThatEveryClientReads(t *testing.T) {
	for _, form := range forms.All() {
		_, err := records.Validate(form.Batch(t, now), records.Rules{})
		if form.Refuser == forms.Nobody {
			assert.NoError(t, err, form)
		} else {
			assert.ErrorIs(t, err, kerr.InvalidRecord, "%s cannot read %v", form.Refuser, form)
		}
	}
}

// That includes what Kafka stores, which a proxy may have to read.
func TestStoredFormsCanBeReadSearchedAndCompacted(t *testing.T) {
	unreadable := []string{"gzip name of 512 bytes", "gzip reserved flag", "snappy xerial twice"}
	for _, form := range forms.All() {
		kafkaStores := form.Refuser != forms.Kafka && form.Refuser != forms.Sluice
		if !kafkaStores && !slices.Contains(onceAccepted, form.String()) || slices.Contains(unreadable, form.String()) {
			continue
		}
		t.Run(form.String(), func(t *testing.T) {
			b, want := form.Batch(t, now), form.Records()
			got := collect(t, b)
			require.Len(t, got, len(want))
			for i := range want {
				require.Equal(t, want[i].Value, got[i].Value)
			}

			offset, _, err := firstAtOrAfter(b, now+1)
			require.NoError(t, err)
			assert.EqualValues(t, len(want)-1, offset)

			kept, err := b.Filter(func(r records.Record) bool { return r.Offset == 1 })
			require.NoError(t, err)
			assert.Equal(t, got[1:2], asFranzReads(t, kept))
		})
	}
}

func TestALargeZstdWindowCostsNoMemory(t *testing.T) {
	all := forms.All()
	i := slices.IndexFunc(all, func(f forms.Form) bool { return f.String() == "zstd window of 128 MiB" })
	b := all[i].Batch(t, now)
	runtime.GC()
	runtime.GC() // which empties the pool of decoders
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := records.Validate(b, records.Rules{})
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}
