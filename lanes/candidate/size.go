package candidate

import (
	"bytes"
	"context"

	"landfall/gitexec"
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
		total += linesMissing(file.Before, file.After) + linesMissing(file.After, file.Before)
	}
	return total, nil
}

// ChangedTests returns the base's test files from which the candidate changes or deletes a line. An edit that only adds
// is not among them.
func (c *Candidate) ChangedTests(ctx context.Context) (paths []string, _ error) {
	for i, changes := range [][]gitexec.Change{c.tests, c.inline} {
		for _, change := range changes {
			file, readable, err := c.readSource(ctx, change)
			if err != nil {
				return nil, err
			}
			if inline := i == 1; inline && existsAfter(change) {
				file.After = source.WithTestsOf(file.Path, file.Before, file.After)
			}
			if existsBefore(change) && (!readable || !existsAfter(change) || linesMissing(file.Before, file.After) > 0) {
				paths = append(paths, change.Path)
			}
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
