package fleettest

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/schemas/schematest"
)

// raceReport starts the name of each file in which the race detector reports.
const raceReport = "data-race"

// Check is what every end-to-end test ends with: no process met a data race, each event fits its schema,
// and the log and the repository keep the promises.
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
