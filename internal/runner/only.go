package runner

import (
	"path/filepath"
	"regexp"
	"slices"

	"landfall/events"
)

// A nameFilter is Options.Only as a hook is told it. Of the tests of Files, only those with one of the Names have to
// run. All files share the names, since most runners take one pattern for a whole run. Both lists are sorted.
type nameFilter struct {
	Files []string `json:"files,omitempty"`
	Names []string `json:"names,omitempty"`
}

// inexactName matches a name that is empty, or of which collector.name may have replaced a part beyond recovery.
var inexactName = regexp.MustCompile(`^$|…$|\x{FFFD}|\$TMPDIR`)

func newNameFilter(dir string, tests []events.Test) nameFilter {
	var f nameFilter
	whole := map[string]bool{}
	for _, test := range tests {
		if file := filepath.Join(dir, test.File); inexactName.MatchString(test.Name) {
			whole[file] = true
		} else {
			f.Files, f.Names = append(f.Files, file), append(f.Names, test.Name)
		}
	}
	f.Files = slices.DeleteFunc(f.Files, func(file string) bool { return whole[file] })
	slices.Sort(f.Files)
	slices.Sort(f.Names)
	return nameFilter{slices.Compact(f.Files), slices.Compact(f.Names)}
}

// narrows says whether some of a file's tests may be left out.
func (f nameFilter) narrows(file string) bool { return inSorted(f.Files, file) }

func (f nameFilter) allows(file, name string) bool {
	return !f.narrows(file) || inSorted(f.Names, name)
}

func inSorted(list []string, item string) bool {
	_, found := slices.BinarySearch(list, item)
	return found
}
