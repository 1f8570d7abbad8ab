package source

import "strings"

// addedLines says for each file which lines of its new version are added. Lines are compared without the white space
// around them, and one that was removed elsewhere, even from another file, has only moved.
func addedLines(files []File) [][]bool {
	added, lines, removed := make([][]bool, len(files)), make([][]string, len(files)), map[string]int{}
	for i, f := range files {
		if len(f.Before) > MaxSize || len(f.After) > MaxSize {
			continue
		}
		before := trimmedLines(f.Before)
		lines[i] = trimmedLines(f.After)
		var gone []bool
		gone, added[i] = unmatchedLines(before, lines[i])
		for n, line := range before {
			if gone[n] {
				removed[line]++
			}
		}
	}
	for i := range files {
		for n, line := range lines[i] {
			if added[i][n] && removed[line] > 0 {
				removed[line]--
				added[i][n] = false
			}
		}
	}
	return added
}

func trimmedLines(content []byte) (lines []string) {
	for line := range strings.Lines(normalize(content)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// unmatchedLines compares two texts in linear time. It matches their common start and end, and each line that occurs
// once in both, together with the equal lines around it.
func unmatchedLines(before, after []string) (gone, added []bool) {
	gone, added = make([]bool, len(before)), make([]bool, len(after))
	type occurrences struct{ before, after, index int }
	seen := map[string]occurrences{}
	for i, line := range before {
		gone[i], seen[line] = true, occurrences{before: seen[line].before + 1, index: i}
	}
	for i, line := range after {
		o := seen[line]
		o.after++
		added[i], seen[line] = true, o
	}
	matchRun := func(i, j, step int) {
		for ; i >= 0 && j >= 0 && i < len(before) && j < len(after) && gone[i] && added[j] && before[i] == after[j]; i, j = i+step, j+step {
			gone[i], added[j] = false, false
		}
	}
	matchRun(0, 0, 1)
	matchRun(len(before)-1, len(after)-1, -1)
	for j, line := range after {
		if o := seen[line]; o.before == 1 && o.after == 1 {
			matchRun(o.index, j, 1)
			matchRun(o.index-1, j-1, -1)
		}
	}
	return gone, added
}
