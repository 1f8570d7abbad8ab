package gitexec

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"landfall/events"
)

// maxTextMerge bounds a file that is merged line by line, or searched for conflict markers.
const maxTextMerge = 32 << 20

var (
	openingMarker = regexp.MustCompile(`(?m)^<{7,} `)
	closingMarker = regexp.MustCompile(`(?m)^>{7,} `)
)

// IsConflictMarker reports whether a line opens or closes a conflict.
func IsConflictMarker(line string) bool {
	return openingMarker.MatchString(line) || closingMarker.MatchString(line)
}

// HasConflictMarkers reports whether a file of a commit or tree has conflict markers. One that cannot be read has none.
func (r *Repo) HasConflictMarkers(ctx context.Context, treeish events.SHA, name string) bool {
	entry, _ := r.entryAt(ctx, treeish, name)
	return r.hasMarkers(ctx, entry)
}

func (r *Repo) hasMarkers(ctx context.Context, entry Entry) bool {
	if !entry.isFile() {
		return false
	}
	text, _ := r.ReadBlob(ctx, entry.SHA, maxTextMerge)
	// bytes.Contains is much faster than the patterns, and rules out nearly every file.
	return bytes.Contains(text, []byte("<<<<<<< ")) && openingMarker.Match(text) && closingMarker.Match(text)
}

// fileVersions are the three versions of a file in a merge. The ancestor's is empty if both sides added the file.
type fileVersions struct{ ancestor, ours, theirs []byte }

func (r *Repo) readVersions(ctx context.Context, ancestor, ours, theirs events.SHA) (v fileVersions, err error) {
	for to, sha := range map[*[]byte]events.SHA{&v.ancestor: ancestor, &v.ours: ours, &v.theirs: theirs} {
		if sha != "" && err == nil {
			*to, err = r.ReadBlob(ctx, sha, maxTextMerge)
		}
	}
	return v, err
}

func (v fileVersions) binary() bool {
	return slices.ContainsFunc([][]byte{v.ancestor, v.ours, v.theirs}, func(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 })
}

// markerSize is the length of the conflict markers in mergeText's result. No line of a real file is likely to look like
// one.
const markerSize = 151

// mergeText merges line by line. Each conflict in the result shows our lines, the ancestor's, and theirs.
func (r *Repo) mergeText(ctx context.Context, v fileVersions) (merged string, clean bool, err error) {
	files := map[string]string{"ancestor": string(v.ancestor), "ours": string(v.ours), "theirs": string(v.theirs)}
	err = r.inScratch(ctx, nil, files, func(inv invocation) (err error) {
		merged, err = r.run(ctx, inv, "merge-file", "--stdout", "--diff3", "--marker-size="+strconv.Itoa(markerSize), "ours", "ancestor", "theirs")
		return err
	})
	const mostConflicts = 127 // the exit status of merge-file is the number of conflicts, up to this
	if code := exitCode(err); code > 0 && code <= mostConflicts {
		return merged, false, nil
	}
	return merged, err == nil, err
}

// mergeBlobs merges three versions of a text file. It returns "" if they conflict, or if one is binary or too large.
func (r *Repo) mergeBlobs(ctx context.Context, ancestor, ours, theirs events.SHA) (events.SHA, error) {
	v, err := r.readVersions(ctx, ancestor, ours, theirs)
	if err != nil || v.binary() {
		return "", ignoreTooLarge(err)
	}
	merged, clean, err := r.mergeText(ctx, v)
	if !clean {
		return "", err
	}
	return r.WriteBlob(ctx, []byte(merged))
}

// keepBothAdditions merges a file by keeping both sides' lines, if in every conflict both sides only add lines. If a
// side changes or deletes a line in a conflict, keeping both would undo that, so the merge is reported as not clean.
func (r *Repo) keepBothAdditions(ctx context.Context, v fileVersions) (merged []byte, clean bool, _ error) {
	if v.binary() {
		return nil, false, nil
	}
	text, _, err := r.mergeText(ctx, fileVersions{endLastLine(v.ancestor), endLastLine(v.ours), endLastLine(v.theirs)})
	if err != nil {
		return nil, false, err
	}
	var done, ours, ancestor, theirs []string
	to := &done
	for line := range strings.Lines(text) {
		isMarker := func(sign string) bool { return strings.HasPrefix(line, strings.Repeat(sign, markerSize)) }
		switch {
		case isMarker("<"):
			to = &ours
		case isMarker("|"):
			to = &ancestor
		case isMarker("="):
			to = &theirs
		case !isMarker(">"):
			*to = append(*to, line)
		case len(ancestor) > 0:
			return nil, false, nil
		default:
			done, ours, theirs, to = append(done, joinAdditions(ours, theirs)...), nil, nil, &done
		}
	}
	return []byte(strings.Join(done, "")), true, nil
}

// endLastLine adds a final line end if the file lacks one, so that appending a line does not count as a change to the
// last line.
func endLastLine(text []byte) []byte {
	switch {
	case len(text) == 0 || text[len(text)-1] == '\n':
		return text
	case bytes.Contains(text, []byte("\r\n")):
		return append(text, "\r\n"...)
	default:
		return append(text, '\n')
	}
}
