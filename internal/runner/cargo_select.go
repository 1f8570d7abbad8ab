package runner

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"landfall/events"
)

// A cargoWorkspace is the output of `cargo metadata`.
type cargoWorkspace struct {
	Packages []cargoPackage `json:"packages"`
	// DefaultMembers is missing before Rust 1.71.
	DefaultMembers []string `json:"workspace_default_members"`
	Root           string   `json:"workspace_root"`
}

type cargoPackage struct {
	ID      string         `json:"id"`
	Name    string         `json:"name"`
	Targets []*cargoTarget `json:"targets"`
}

func (c *cargoCommand) workspace(s *shim) (cargoWorkspace, bool) {
	args := append(wordsExcept(c.global), "metadata", "--no-deps", "--format-version=1")
	for _, manifest := range valuesOf(c.flags, "--manifest-path") {
		args = append(args, "--manifest-path", manifest)
	}
	var w cargoWorkspace
	output, err := s.command(args...).Output()
	return w, err == nil && json.Unmarshal(output, &w) == nil
}

func (c *cargoCommand) has(names ...string) bool { return len(valuesOf(c.flags, names...)) > 0 }

// names says whether one of the flags has a pattern that matches a package's or a target's name.
func (c *cargoCommand) names(name string, flags ...string) bool {
	return slices.ContainsFunc(valuesOf(c.flags, flags...), func(pattern string) bool {
		pattern, _, _ = strings.Cut(pattern, "@")
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

func (c *cargoCommand) testsPackage(w cargoWorkspace, p cargoPackage) bool {
	switch {
	case c.has("--workspace", "--all"):
		return !c.names(p.Name, "--exclude")
	case c.has("-p", "--package"):
		return c.names(p.Name, "-p", "--package")
	default:
		return w.DefaultMembers == nil || slices.Contains(w.DefaultMembers, p.ID)
	}
}

func (c *cargoCommand) testsTarget(t *cargoTarget) bool {
	switch kind := t.kind(); {
	case kind == "custom-build":
		return false
	case !c.has(cargoTargetFlags...):
		return t.Test
	case c.has("--all-targets") || t.Test && c.has("--tests"):
		return true
	case kind == "lib":
		return c.has("--lib")
	case kind == "bench":
		return c.has("--benches") || c.names(t.Name, "--bench")
	default:
		return kind != "test" && c.has("--"+kind+"s") || c.names(t.Name, "--"+kind)
	}
}

// testsDocs follows cargo, which runs no doctests if it is given a target or a filter.
func (c *cargoCommand) testsDocs(t *cargoTarget) bool {
	return t.Doctest && t.kind() == "lib" && (c.has("--doc") || !c.has(cargoTargetFlags...) && !c.has(""))
}

// runSelection runs cargo once for each target that holds a selected file, so that one that does not build stops no
// other. It keeps the user's choice of packages, since that decides with which features the dependencies are built.
func (c *cargoCommand) runSelection(s *shim, w cargoWorkspace) (int, error) {
	// Targets of different packages can have the same flag, as all libraries do.
	groups := map[string][]*cargoTarget{}
	var documented []string
	for _, p := range w.Packages {
		if !c.testsPackage(w, p) {
			continue
		}
		for _, t := range p.Targets {
			if c.testsTarget(t) && slices.ContainsFunc(t.files(), s.selected.includes) {
				groups[t.flag()] = append(groups[t.flag()], t)
			}
			if c.testsDocs(t) {
				documented = append(documented, doctestFilters(t, s.selected, s.only, resolve(w.Root))...)
			}
		}
	}
	status := 0
	flags := append(wordsExcept(c.flags, slices.Concat(cargoTargetFlags, []string{"", "--no-fail-fast"})...), "--no-fail-fast")
	for _, target := range slices.Sorted(maps.Keys(groups)) {
		code, err := c.runTargets(s, append(slices.Clone(flags), target), groups[target])
		if err != nil {
			return 0, err
		}
		status = max(status, code)
	}
	if len(documented) == 0 {
		return status, nil
	}
	stream := newCargoStream(s, c)
	code, err := stream.run(c.arguments(append(flags, "--doc"), append(wordsExcept(c.testFlags, "", "--exact"), documented...)))
	if err == nil && status == 0 {
		stream.reportBuildFailure(code)
	}
	return max(status, stream.selectedStatus(code)), err
}

// runTargets lists the tests that the user's filters allow, and runs those of the selected files by their exact names.
func (c *cargoCommand) runTargets(s *shim, flags []string, targets []*cargoTarget) (int, error) {
	filters := append(valuesOf(c.flags, ""), wordsExcept(c.testFlags)...)
	listing := newCargoStream(s, c)
	listing.listing = true
	status, err := listing.run(c.arguments(flags, append(filters, "--list")))
	if err != nil {
		return 0, err
	}
	if !listing.built {
		// A plain `cargo test` leaves such a target out.
		if strings.Contains(listing.buildOutput.String(), "requires the features") {
			return 0, nil
		}
		for _, t := range targets {
			s.report.result(record{Suite: t.root(), File: t.onlyFile(), Outcome: events.TestNotLoaded, Output: listing.errors()})
		}
		return status, nil
	}
	if len(listing.listed) == 0 {
		return 0, nil
	}
	// Linux allows 2 MiB for all arguments. Beyond that, all tests run, and the others' results are left out.
	if len(strings.Join(listing.listed, " ")) < 1<<20 {
		filters = slices.Concat(wordsExcept(c.testFlags, "", "--exact", "--skip"), []string{"--exact"}, listing.listed)
	}
	stream := newCargoStream(s, c)
	status, err = stream.run(c.arguments(flags, filters))
	return stream.selectedStatus(status), err
}

// doctestFilters returns filters for the doctests of a library's selected files, whose names begin with the file's path.
func doctestFilters(t *cargoTarget, selected selection, only nameFilter, workspace string) []string {
	isWanted := func(file string) bool {
		isDoctest := func(name string) bool { return strings.Contains(name, filepath.Base(file)) }
		return selected[file] && (!only.narrows(file) || slices.ContainsFunc(only.Names, isDoctest))
	}
	var filters []string
	for _, file := range t.files() {
		if !isWanted(file) {
			continue
		}
		source, _ := os.ReadFile(file)
		if relative, err := filepath.Rel(workspace, file); err == nil && rustDoctest.Match(source) {
			filters = append(filters, relative)
		}
	}
	for _, file := range t.documents() {
		if isWanted(file) {
			filters = append(filters, filepath.Base(file))
		}
	}
	return filters
}
