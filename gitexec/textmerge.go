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
	// The plain search is much the faster, and settles it for nearly every file.
	return bytes.Contains(text, []byte("<<<<<<< ")) && openingMarker.Match(text) && closingMarker.Match(text)
}

// The versions of a file in a merge. The ancestor's is empty if both sides added the file.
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

// markerSize is long enough for no line of a real file to be taken for a marker.
const markerSize = 151

// mergeText merges line by line. Each conflict in the result shows our lines, the ancestor's, and theirs.
func (r *Repo) mergeText(ctx context.Context, v fileVersions) (merged string, clean bool, err error) {
	files := map[string]string{"ancestor": string(v.ancestor), "ours": string(v.ours), "theirs": string(v.theirs)}
	err = r.inScratch(ctx, nil, files, func(where call) (err error) {
		merged, err = r.run(ctx, where, "merge-file", "--stdout", "--diff3", "--marker-size="+strconv.Itoa(markerSize), "ours", "ancestor", "theirs")
		return err
	})
	const mostConflicts = 127 // its exit status counts them
	if code := exitCode(err); code > 0 && code <= mostConflicts {
		return merged, false, nil
	}
	return merged, err == nil, err
}

// mergeBlobs merges three versions of a text file. It returns "" if they conflict, or are no text.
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

// keepBothAdditions merges a file in whose every conflict both sides merely add lines. If one of them changes or
// deletes a line there, keeping both would undo that, and it reports that the merge is not clean.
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
		switch isMarker := func(sign string) bool { return strings.HasPrefix(line, strings.Repeat(sign, markerSize)) }; {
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

// endLastLine adds the line end that a file may lack, so that adding a line after it changes none.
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
