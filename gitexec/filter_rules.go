package gitexec

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"landfall/events"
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
func (r *Repo) Filters(ctx context.Context, commit events.SHA) (filters []Filter, _ error) {
	config, err := r.settings(ctx)
	if err != nil {
		return nil, err
	}
	top, err := r.topFolder(ctx, commit)
	if err != nil {
		return nil, err
	}
	files, err := r.attributesFor(ctx, top.sha, top.attributePaths(""))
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

// writtenBy returns all that the commits from base to head write, and those commits that bring attributes of their own.
func (r *Repo) writtenBy(ctx context.Context, base, head events.SHA) (written []Change, ownRules []events.SHA, _ error) {
	commits, err := r.Commits(ctx, base, head)
	seen := map[Change]bool{}
	for _, commit := range commits {
		fork, err := r.forkOf(ctx, base, commit)
		if err != nil {
			return nil, nil, err
		}
		changes, err := r.Changes(ctx, fork, commit)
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

// filtersOfWork returns the filter of each of the paths under the rules of a base and of some commits on it.
// A rule of the base holds even if a commit takes it away, and one of any commit holds for all.
func (r *Repo) filtersOfWork(ctx context.Context, base events.SHA, ownRules []events.SHA, names []string) (map[string]string, error) {
	all := map[string]string{}
	for _, commit := range append(slices.Clip(ownRules), base) {
		filters, err := r.filtersAt(ctx, commit, names)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, filters)
	}
	return all, nil
}

// filtersAt returns the filter that a commit's attributes give each of the paths, other than that of LFS.
func (r *Repo) filtersAt(ctx context.Context, commit events.SHA, names []string) (map[string]string, error) {
	rules, err := r.attributesFor(ctx, commit, names)
	if err != nil {
		return nil, err
	}
	filters, err := r.attribute(ctx, rules, "filter", names)
	maps.DeleteFunc(filters, func(_, name string) bool { return name == lfsFilter || name == "set" || name == "unset" })
	return filters, err
}

// A Move is work that is to go from one base to another.
type Move struct {
	Base, Head, Onto events.SHA
	// Unfiltered is set if the commits have not been through Clean at all.
	Unfiltered bool
}

// NewlyFiltered returns the required filter of each file that the work writes, that has not been through it, and that would be under it.
func (r *Repo) NewlyFiltered(ctx context.Context, m Move) (map[string]string, error) {
	if moved, err := r.Changes(ctx, m.Base, m.Onto); err != nil || !m.Unfiltered && !slices.ContainsFunc(moved, changesAttributes) {
		return nil, err
	}
	written, ownRules, err := r.writtenBy(ctx, m.Base, m.Head)
	if err != nil {
		return nil, err
	}
	names := pathsOf(written)
	now, err := r.filtersOfWork(ctx, m.Onto, ownRules, names)
	var before map[string]string
	if err == nil && !m.Unfiltered {
		before, err = r.filtersOfWork(ctx, m.Base, ownRules, names)
	}
	if err != nil {
		return nil, err
	}
	return r.newlyRequired(ctx, before, now)
}

// UnfilteredByRevert returns the files that a landing's revert would bring back from before a required filter covered them.
func (r *Repo) UnfilteredByRevert(ctx context.Context, landing, onto events.SHA) ([]string, error) {
	commit, err := r.Commit(ctx, landing)
	if err != nil {
		return nil, err
	}
	changes, err := r.Changes(ctx, landing, commit.firstParent())
	names := pathsOf(slices.DeleteFunc(changes, func(c Change) bool { return !c.New.isFile() }))
	before, beforeErr := r.filtersAt(ctx, commit.firstParent(), names)
	now, nowErr := r.filtersAt(ctx, onto, names)
	if err := cmp.Or(err, beforeErr, nowErr); err != nil {
		return nil, err
	}
	exposed, err := r.newlyRequired(ctx, before, now)
	return slices.Sorted(maps.Keys(exposed)), err
}

func (r *Repo) newlyRequired(ctx context.Context, before, now map[string]string) (map[string]string, error) {
	config, err := r.settings(ctx)
	maps.DeleteFunc(now, func(path, name string) bool { return before[path] != "" || !config.filter(name).Required })
	return now, err
}
