package machine

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// storedNames is the format of the blob that lists the tests of one run. A later version must read those of an earlier one.
type storedNames struct {
	Runners []events.Runner     `json:"runners"`
	Problem string              `json:"problem,omitempty"`
	Tests   []events.TestResult `json:"tests"`
}

// EncodeNames returns a report without its tests' output, as gzipped JSON. The order is fixed, so that runs with the
// same results share one blob.
func EncodeNames(report events.TestReport) []byte {
	tests := slices.Clone(report.Results)
	for i := range tests {
		tests[i].Output = ""
	}
	slices.SortFunc(tests, func(a, b events.TestResult) int {
		return cmp.Or(cmp.Compare(a.Suite, b.Suite), cmp.Compare(a.Name, b.Name), cmp.Compare(a.File, b.File), cmp.Compare(a.Outcome, b.Outcome))
	})
	var blob bytes.Buffer
	zipper := gzip.NewWriter(&blob)
	// Strings always encode, and a buffer takes every write.
	_ = json.NewEncoder(zipper).Encode(storedNames{report.Runners, report.Problem, tests})
	_ = zipper.Close()
	return blob.Bytes()
}

// DecodeNames is the reverse of EncodeNames. An empty blob is the report of a run in which no runner was seen.
func DecodeNames(blob []byte) (events.TestReport, error) {
	if len(blob) == 0 {
		return events.TestReport{}, nil
	}
	var names storedNames
	unzipper, err := gzip.NewReader(bytes.NewReader(blob))
	if err == nil {
		err = json.NewDecoder(unzipper).Decode(&names)
	}
	return events.TestReport{Runners: names.Runners, Problem: names.Problem, Results: names.Tests}, errors.Wrap(err, "read the names of the tests")
}

// Names returns the tests of a run that RunTrial has stored.
func (m *Machine) Names(ctx context.Context, digest events.Digest) (events.TestReport, error) {
	blob, err := m.fleet.Log.Blob(ctx, digest)
	if err != nil {
		return events.TestReport{}, err
	}
	return DecodeNames(blob)
}
