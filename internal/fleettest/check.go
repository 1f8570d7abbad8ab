package fleettest

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/schemas/schematest"
)

// raceReport is the prefix of the files to which the race detector writes its reports.
const raceReport = "data-race"

// Check verifies what must hold at the end of every end-to-end test: no process reported a data race, every event
// matches its schema, and `landfall audit --verify` finds no fault.
func (s Site) Check() error {
	if reports, _ := filepath.Glob(s.Out(raceReport + ".*")); len(reports) > 0 {
		report, _ := os.ReadFile(reports[0])
		return errors.Newf("%s", report)
	}
	if _, err := os.Stat(filepath.Join(s.Repo(), ".git", "landfall")); err != nil {
		return nil // A test of bad input ends with no log.
	}
	lines, err := s.Run("landfall", "events", "--json")
	if err != nil {
		return err
	}
	for line := range strings.Lines(lines) {
		if err := schematest.ValidateEvent([]byte(line)); err != nil {
			return errors.Wrapf(err, "event %s", line)
		}
	}
	_, err = s.Run("landfall", "audit", "--verify")
	return err
}
