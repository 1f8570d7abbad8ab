package candidate

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"landfall/gitexec"
)

// followMoves returns the changes with each moved file as an edit at its new path. A deleted file has moved to the added
// one that holds most of its lines. Lines that several deleted files share are not counted.
func (c *Candidate) followMoves(ctx context.Context, changes []gitexec.Change) ([]gitexec.Change, error) {
	const shared = -1
	origins := map[string]int{}
	for i, change := range changes {
		if existsAfter(change) {
			continue
		}
		lines, err := c.linesOf(ctx, change)
		if err != nil {
			return nil, err
		}
		for line := range lines {
			if _, seen := origins[line]; seen {
				origins[line] = shared
			} else {
				origins[line] = i
			}
		}
	}
	total := map[int]int{}
	for _, origin := range origins {
		total[origin]++
	}
	followed := slices.Clone(changes)
	for i, change := range changes {
		if existsBefore(change) || len(origins) == 0 {
			continue
		}
		lines, err := c.linesOf(ctx, change)
		if err != nil {
			return nil, err
		}
		held := map[int]int{}
		for line := range lines {
			if origin, known := origins[line]; known && origin != shared {
				held[origin]++
			}
		}
		for _, origin := range slices.Sorted(maps.Keys(held)) {
			if 2*held[origin] > total[origin] {
				followed[i].Old = changes[origin].Old
			}
		}
	}
	return followed, nil
}

// linesOf returns the lines of a file that is added or deleted, without the space around each.
func (c *Candidate) linesOf(ctx context.Context, change gitexec.Change) (map[string]bool, error) {
	file, _, err := c.readSource(ctx, change)
	lines := map[string]bool{}
	for line := range bytes.Lines(slices.Concat(file.Before, file.After)) {
		lines[string(bytes.TrimSpace(line))] = true
	}
	return lines, err
}
