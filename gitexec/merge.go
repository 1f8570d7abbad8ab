package gitexec

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// Merged is the result of a merge. Conflicts lists the paths that conflict; those that are text files have conflict
// markers in Tree.
type Merged struct {
	Tree      events.SHA
	Conflicts []string
}

// MergeOptions say how a file that both sides have changed is merged. Merge attributes are read from our side of the
// merge.
type MergeOptions struct {
	// Union holds the globs of files, such as changelogs, in which both sides' lines are kept if both only add lines.
	Union []string
	// RunDriver runs one of the user's merge drivers. Without it, a file that names one is merged as text.
	RunDriver func(context.Context, DriverCall) (DriverResult, error)
}

// mergeRules are the options of one merge, with its conflict labels and extra git config.
type mergeRules struct {
	MergeOptions
	ours, theirs string // the names on conflict markers
	config       settings
}

func landingRules(options *MergeOptions) mergeRules {
	return mergeRules{MergeOptions: *cmp.Or(options, &MergeOptions{}), ours: "base", theirs: "story"}
}

// Merge merges two commits without a checkout.
func (r *Repo) Merge(ctx context.Context, ours, theirs events.SHA, options *MergeOptions) (Merged, error) {
	if err := r.mustExist(ctx, ours, theirs); err != nil {
		return Merged{}, err
	}
	if _, ahead := r.firstParentChain(ctx, ours, theirs, 0); ahead {
		tree, err := r.treeOf(ctx, theirs)
		return Merged{Tree: tree}, err
	}
	return r.merge(ctx, ours, theirs, landingRules(options))
}

// merge runs `git merge-tree` in a scratch checkout, where no merge driver is defined. Files that have a driver are
// made to conflict there. It then resolves those, and the conflicts in union files, itself.
func (r *Repo) merge(ctx context.Context, ours, theirs events.SHA, rules mergeRules) (Merged, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return Merged{}, err
	}
	changes, err := r.Changes(ctx, ours, theirs)
	if err != nil {
		return Merged{}, err
	}
	files, err := r.attributesFor(ctx, ours, pathsOf(changes))
	if err != nil {
		return Merged{}, err
	}
	drivers, err := r.attribute(ctx, files, "merge", pathsOf(changes))
	if err != nil {
		return Merged{}, err
	}
	m := conflictResolver{Repo: r, rules: rules, onto: ours, commands: map[string]string{}, unions: map[string]bool{}}
	for _, change := range changes {
		driver := cmp.Or(drivers[change.Path], config.get("merge.default"), "text")
		switch command := config.get("merge." + driver + ".driver"); {
		case command == "true": // The driver `true` means "keep ours", and is safe to run.
			files[localAttributes] += attributeLine(change.Path, "merge=keep-ours")
		case command != "" && rules.RunDriver != nil:
			m.commands[change.Path] = command
			files[localAttributes] += attributeLine(change.Path, "merge=binary")
		case driver != "unset" && driver != "binary" && matchesAny(rules.Union, change.Path):
			m.unions[change.Path] = true
			files[localAttributes] += attributeLine(change.Path, "merge=text")
		}
	}
	files[".git/refs/"+rules.ours], files[".git/refs/"+rules.theirs] = string(ours), string(theirs)
	var out string
	err = r.underAttributes(ctx, files, append(settings{{"merge.keep-ours.driver", "true"}}, rules.config...), func(inv invocation) (err error) {
		out, err = r.run(ctx, inv, "merge-tree", "--write-tree", "-z", rules.ours, rules.theirs)
		return err
	})
	tree, rest, _ := strings.Cut(out, "\x00")
	switch {
	case err == nil:
		return Merged{Tree: events.SHA(tree)}, nil
	case exitCode(err) != 1 || !validSHA(events.SHA(tree)):
		return Merged{}, err
	}
	return m.resolveAll(ctx, events.SHA(tree), parseConflicts(rest))
}

// conflicts is the parsed conflict report of `git merge-tree`.
type conflicts struct {
	// stages holds each file's entries in the ancestor, in ours and in theirs.
	stages map[string][3]Entry
	// structural is set if a conflict is about more than a file's content, such as a rename.
	structural bool
}

func parseConflicts(out string) conflicts {
	c := conflicts{stages: map[string][3]Entry{}}
	files, messages, _ := strings.Cut("\x00"+out, "\x00\x00")
	for _, record := range splitNUL(files) {
		header, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(header); len(fields) == 3 {
			stages := c.stages[name]
			stages[strings.Index("123", fields[2])] = Entry{Mode(fields[0]), events.SHA(fields[1])}
			c.stages[name] = stages
		}
	}
	c.structural = len(c.stages) == 0 || slices.ContainsFunc(splitNUL(messages), func(field string) bool {
		return strings.HasPrefix(field, "CONFLICT") && !hasAnyPrefix(field, "CONFLICT (content", "CONFLICT (add/add)", "CONFLICT (binary)")
	})
	return c
}

// A conflictResolver resolves the conflicts that git reports in files that have a merge driver or a union rule.
type conflictResolver struct {
	*Repo
	rules mergeRules
	onto  events.SHA
	// commands holds the driver's command for each file that has one, and unions the files that a union glob matches.
	commands map[string]string
	unions   map[string]bool
}

func (m conflictResolver) resolveAll(ctx context.Context, tree events.SHA, c conflicts) (merged Merged, err error) {
	edits := map[string]Entry{}
	for _, name := range slices.Sorted(maps.Keys(c.stages)) {
		result, err := m.resolveFile(ctx, name, c.stages[name])
		if err != nil {
			return Merged{}, err
		}
		if !result.Clean {
			merged.Conflicts = append(merged.Conflicts, name)
		}
		if result.Clean || result.Content != nil {
			if edits[name], err = m.WriteEntry(ctx, tree, name, result.Content); err != nil {
				return Merged{}, err
			}
		}
	}
	if len(merged.Conflicts) == 0 && c.structural {
		merged.Conflicts = []string{"."} // Some conflicts, as over a renamed folder, belong to no file.
	}
	merged.Tree = tree
	if len(edits) > 0 {
		merged.Tree, err = m.EditTree(ctx, tree, edits)
	}
	return merged, err
}

// resolveFile merges one file by its driver or as a union. It returns the zero result if the conflict stays as git left
// it.
func (m conflictResolver) resolveFile(ctx context.Context, name string, stages [3]Entry) (result DriverResult, _ error) {
	ancestor, ours, theirs := stages[0], stages[1], stages[2]
	if m.commands[name] == "" && !m.unions[name] || !ours.isFile() || !theirs.isFile() {
		return result, nil
	}
	versions, err := m.readVersions(ctx, ancestor.SHA, ours.SHA, theirs.SHA)
	switch {
	case err != nil:
		return result, ignoreTooLarge(err)
	case m.unions[name]:
		result.Content, result.Clean, err = m.keepBothAdditions(ctx, versions)
		return result, err
	}
	return m.rules.RunDriver(ctx, DriverCall{
		Onto: m.onto, command: m.commands[name], path: name, versions: versions, labels: [2]string{m.rules.ours, m.rules.theirs},
	})
}

// TakeSide returns the tree of a merge in which each conflicting path is replaced by its version in side, a commit or
// tree.
func (r *Repo) TakeSide(ctx context.Context, merged Merged, side events.SHA) (_ events.SHA, err error) {
	edits := map[string]Entry{}
	for _, reported := range merged.Conflicts {
		name := intendedPath(reported)
		if name != reported {
			edits[reported] = Entry{}
		}
		entry, err := r.entryAt(ctx, side, name)
		if err != nil {
			return "", err
		}
		if name != "." && entry.Mode != modeTree {
			edits[name] = entry
		}
	}
	if len(edits) == 0 {
		return merged.Tree, nil
	}
	return r.EditTree(ctx, merged.Tree, edits)
}

// intendedPath removes the suffix, such as "~story", that git adds to a file's name when a folder of the same name is
// in its way.
func intendedPath(conflict string) string { return sideSuffix.ReplaceAllString(conflict, "") }

var sideSuffix = regexp.MustCompile(`~(base|story|revert)$`)

// MergeSince is Merge with a given merge base, even if the two commits share a later ancestor: theirs contributes
// exactly what it has changed since then. It starts no process if the two sides have changed different files.
func (r *Repo) MergeSince(ctx context.Context, ancestor, ours, theirs events.SHA, options *MergeOptions) (Merged, error) {
	return r.mergeFrom(ctx, ancestor, ours, theirs, landingRules(options))
}

// mergeDisjoint merges commits or trees without starting git, or returns errOverlap if git is needed.
func (r *Repo) mergeDisjoint(ctx context.Context, ancestor, ours, theirs events.SHA) (_ Merged, err error) {
	for _, side := range []*events.SHA{&ancestor, &ours, &theirs} {
		if *side, err = r.treeOf(ctx, *side); err != nil {
			return Merged{}, err
		}
	}
	if ours == theirs {
		return Merged{Tree: ours}, nil
	}
	tree, err := r.mergeDisjointTrees(ctx, ancestor, ours, theirs)
	if err == nil && tree == "" {
		tree, err = r.write(ctx, treeType, nil)
	}
	return Merged{Tree: tree}, err
}

// mergeFrom merges two commits or trees with a given merge base. `git merge-tree` in 2.39 has no option for that, so
// each side's tree is first committed as a child of the ancestor.
func (r *Repo) mergeFrom(ctx context.Context, ancestor, ours, theirs events.SHA, rules mergeRules) (Merged, error) {
	merged, err := r.mergeDisjoint(ctx, ancestor, ours, theirs)
	if !errors.Is(err, errOverlap) {
		return merged, err
	}
	for _, side := range []*events.SHA{&ours, &theirs} {
		tree, err := r.treeOf(ctx, *side)
		if err == nil {
			*side, err = r.CommitTree(ctx, tree, "One side of a merge", ancestor)
		}
		if err != nil {
			return Merged{}, err
		}
	}
	return r.merge(ctx, ours, theirs, rules)
}

// Revert undoes, on top of onto, what a commit changed from its first parent.
func (r *Repo) Revert(ctx context.Context, landing, onto events.SHA, options *MergeOptions) (Merged, error) {
	commit, err := r.Commit(ctx, landing)
	if err != nil {
		return Merged{}, err
	}
	if len(commit.Parents) == 0 {
		return Merged{}, errors.Newf("%.12s is a first commit, which cannot be reverted", landing)
	}
	rules := landingRules(options)
	rules.theirs = "revert"
	return r.mergeFrom(ctx, landing, onto, commit.firstParent(), rules)
}
