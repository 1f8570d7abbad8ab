package candidate

import (
	"bytes"
	"context"
	"slices"

	"landfall/internal/source"
)

// Lines counts the lines that the candidate adds to its code and deletes from it. A line that only moves within its file
// does not count.
func (c *Candidate) Lines(ctx context.Context) (total int, _ error) {
	for _, change := range c.code {
		file, _, err := c.readSource(ctx, change)
		if err != nil {
			return 0, err
		}
		before, after := source.WithTestsOf(file.Path, file.Before, nil), source.WithTestsOf(file.Path, file.After, nil)
		total += linesMissing(before, after) + linesMissing(after, before)
	}
	return total, nil
}

// ChangedTests returns the base's files from whose tests the candidate changes or deletes a line. An edit that only adds
// is not among them.
func (c *Candidate) ChangedTests(ctx context.Context) (paths []string, _ error) {
	for _, change := range slices.Concat(c.tests, c.inline) {
		if !existsBefore(change) {
			continue
		}
		file, readable, err := c.readSource(ctx, change)
		if err != nil {
			return nil, err
		}
		if !c.isTest(change.Path) {
			file.After = source.WithTestsOf(file.Path, file.Before, file.After)
		}
		if !readable || !existsAfter(change) || linesMissing(file.Before, file.After) > 0 {
			paths = append(paths, change.Path)
		}
	}
	return paths, nil
}

// linesMissing counts the lines of one text that another lacks, ignoring blank lines and the space around each.
func linesMissing(from, in []byte) (missing int) {
	have := map[string]int{}
	for line := range bytes.Lines(in) {
		have[string(bytes.TrimSpace(line))]++
	}
	for line := range bytes.Lines(from) {
		text := string(bytes.TrimSpace(line))
		if have[text]--; have[text] < 0 && text != "" {
			missing++
		}
	}
	return missing
}
