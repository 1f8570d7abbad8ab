package gitexec

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// lfsFilter is the one filter that git runs in the copies.
const lfsFilter = "lfs"

// encrypting matches the usual names of filters that encrypt. Such a filter counts as
// required even where git's config does not say so, or lacks it, as in a locked clone.
var encrypting = regexp.MustCompile(`(?i)crypt|sops|secret|vault|strongbox|gpg|seal`)

// A Filter is one that a repository's attributes name.
type Filter struct {
	Name string
	// Configured is set if git's config has its command, and Required if no file may be stored without it.
	Configured, Required bool
}

func (s settings) filter(name string) Filter {
	key := "filter." + name + "."
	return Filter{
		Name: name, Configured: s.get(key+"clean")+s.get(key+"process") != "",
		Required: slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(s.get(key+"required"))) || encrypting.MatchString(name),
	}
}

// filtersOff keeps git in a copy from running the filters of the user's global config, other
// than that of LFS. It would show the agent files in clear, and the host would filter its files a second time.
func (s settings) filtersOff() (off settings) {
	for _, entry := range s.only("filter.") {
		if !strings.HasPrefix(entry.key, "filter."+lfsFilter+".") {
			off = append(off, setting{entry.key, ""}) // an empty value is no command, and is false
		}
	}
	return off
}

var filterAttribute = regexp.MustCompile(`(?m)^[ \t]*[^#\s].*[ \t]filter=(\S+)`)

// Filters returns the filters, other than that of LFS, that the attributes of a commit name.
func (r *Repo) Filters(ctx context.Context, commit SHA) (filters []Filter, _ error) {
	config, err := r.settings(ctx)
	if err != nil {
		return nil, err
	}
	tree, err := r.treeOf(ctx, commit)
	if err != nil {
		return nil, err
	}
	top, err := r.folder(ctx, tree)
	if err != nil {
		return nil, err
	}
	files, err := r.attributesFor(ctx, tree, top.attributePaths(""))
	names := map[string]bool{}
	for _, content := range files {
		for _, match := range filterAttribute.FindAllStringSubmatch(content, -1) {
			names[match[1]] = true
		}
	}
	delete(names, lfsFilter)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		filters = append(filters, config.filter(name))
	}
	return filters, err
}

func (f *folder) attributePaths(prefix string) (names []string) {
	if f == nil || f.attributes == "" {
		return nil
	}
	names = []string{prefix + attributesFile}
	for i, entry := range f.entries {
		names = append(names, f.subs[i].attributePaths(prefix+entry.name+"/")...)
	}
	return names
}

func changesAttributes(c Change) bool { return path.Base(c.Path) == attributesFile }

// writtenBy returns how each commit from base to head differs from base, and those commits whose attributes do.
func (r *Repo) writtenBy(ctx context.Context, base, head SHA) (written []Change, ownRules []SHA, _ error) {
	commits, err := r.Commits(ctx, base, head)
	seen := map[Change]bool{}
	for _, commit := range commits {
		changes, err := r.Changes(ctx, base, commit)
		if err != nil {
			return nil, nil, err
		}
		changes = slices.DeleteFunc(changes, func(c Change) bool { return seen[c] })
		for _, change := range changes {
			seen[change] = true
		}
		if written = append(written, changes...); slices.ContainsFunc(changes, changesAttributes) {
			ownRules = append(ownRules, commit)
		}
	}
	return written, ownRules, err
}

// filtersOfWork returns the filter of each path that the commits write or copy from.
// A rule of the base holds even if a commit takes it away, and one of any commit holds for all.
func (r *Repo) filtersOfWork(ctx context.Context, base, head SHA, baseHasFilters bool) (map[string]string, error) {
	written, ownRules, err := r.writtenBy(ctx, base, head)
	if err != nil || !baseHasFilters && len(ownRules) == 0 {
		return nil, err
	}
	blobs := map[SHA]bool{}
	for _, change := range written {
		blobs[change.New.SHA] = true
	}
	sources, err := r.Changes(ctx, "", base)
	if err != nil {
		return nil, err
	}
	names := pathsOf(append(written, slices.DeleteFunc(sources, func(c Change) bool { return !blobs[c.New.SHA] })...))
	all := map[string]string{}
	for _, commit := range append(ownRules, base) {
		filters, err := r.filtersAt(ctx, commit, names)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, filters)
	}
	return all, nil
}

// filtersAt returns the filter that a commit's attributes give each of the paths, other than that of LFS.
func (r *Repo) filtersAt(ctx context.Context, commit SHA, names []string) (map[string]string, error) {
	rules, err := r.attributesFor(ctx, commit, names)
	if err != nil {
		return nil, err
	}
	filters, err := r.attribute(ctx, rules, "filter", names)
	maps.DeleteFunc(filters, func(_, name string) bool { return name == lfsFilter || name == "set" || name == "unset" })
	return filters, err
}

// NewlyFiltered returns the required filter of each file that some commits write, and that tip's attributes cover but base's do not.
func (r *Repo) NewlyFiltered(ctx context.Context, base, head, tip SHA) (map[string]string, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return nil, err
	}
	if moved, err := r.Changes(ctx, base, tip); err != nil || !slices.ContainsFunc(moved, changesAttributes) {
		return nil, err
	}
	written, _, err := r.writtenBy(ctx, base, head)
	if err != nil {
		return nil, err
	}
	before, err := r.filtersOfWork(ctx, base, head, true)
	if err != nil {
		return nil, err
	}
	filters, err := r.filtersAt(ctx, tip, pathsOf(written))
	maps.DeleteFunc(filters, func(path, name string) bool { return before[path] != "" || !config.filter(name).Required })
	return filters, err
}
