package gitexec

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"
)

// filterTimeout ends a filter that waits, as for a passphrase.
const filterTimeout = 30 * time.Second

// CleanOptions say which commits are to go through the user's clean filters.
type CleanOptions struct {
	Base, Head SHA
	// Given are the commits and trees that the agent was handed. What they hold has been through its filter.
	Given []SHA
}

// Cleaned is the result of Clean.
type Cleaned struct {
	Head SHA
	// LeftOut are the files that are as in the base again, because they could not be stored safely.
	LeftOut []LeftOut
}

// LeftOut is a change to a file that a required filter covers.
type LeftOut struct {
	Path, Filter string
	// Failure says why the filter could not run. It is empty if the file is one whose content the agent could not read.
	Failure string
}

// Clean puts the files that commits add or change through the user's clean filters, as `git add` in the checkout
// would have. The filters run on the host, so a copy needs neither their keys nor any file that they have decrypted.
// Only a filter that the base's attributes name is run, since the commits' own attributes are an agent's.
func (r *Repo) Clean(ctx context.Context, options CleanOptions) (Cleaned, error) {
	w, err := r.newCleaning(ctx, options.Base)
	if err == nil {
		w.filters, err = r.filtersOfWork(ctx, options.Base, options.Head, len(w.known) > 0)
	}
	if err == nil {
		w.stored, err = r.storedBlobs(ctx, append([]SHA{options.Base}, options.Given...), slices.Sorted(maps.Keys(w.filters)))
	}
	if err != nil {
		return Cleaned{}, err
	}
	return w.run(ctx, options.Base, options.Head)
}

// CleanFor is Clean for the files that NewlyFiltered returns.
func (r *Repo) CleanFor(ctx context.Context, base, head, tip SHA) (Cleaned, error) {
	w, err := r.newCleaning(ctx, tip)
	if err == nil {
		w.filters, err = r.NewlyFiltered(ctx, base, head, tip)
	}
	if err != nil {
		return Cleaned{}, err
	}
	w.baseInClear = true
	return w.run(ctx, base, head)
}

// A cleaning is one pass of commits through the filters.
type cleaning struct {
	repo *Repo
	// known are the filters that may be run.
	known []Filter
	// filters holds the filter of each changed path that has one.
	filters map[string]string
	// baseInClear is set if the base's own files have not been through those filters.
	baseInClear bool
	// stored holds the blobs that are a filter's output already.
	stored  map[SHA]bool
	cleaned map[Change]Entry
	// hung holds the filters that have timed out, which are not waited for again.
	hung    map[string]bool
	leftOut []LeftOut
}

// newCleaning returns one that may run the filters which a commit's attributes name.
func (r *Repo) newCleaning(ctx context.Context, rules SHA) (*cleaning, error) {
	known, err := r.Filters(ctx, rules)
	return &cleaning{repo: r, known: known, cleaned: map[Change]Entry{}, hung: map[string]bool{}}, err
}

func (w *cleaning) run(ctx context.Context, base, head SHA) (_ Cleaned, err error) {
	if len(w.filters) > 0 {
		head, err = w.repo.rewrite(ctx, base, head, rewriter{file: w.file})
	}
	return Cleaned{Head: head, LeftOut: w.leftOut}, err
}

// storedBlobs returns every version of some files in some commits or trees, and in their history.
func (r *Repo) storedBlobs(ctx context.Context, in []SHA, names []string) (map[SHA]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	var input strings.Builder
	stored := map[SHA]bool{}
	for _, treeish := range in {
		input.WriteString(string(treeish) + "\n")
		for _, name := range names {
			entry, err := r.entryAt(ctx, treeish, name)
			if stored[entry.SHA] = true; err != nil {
				return nil, err
			}
		}
	}
	input.WriteString("--\n")
	for _, name := range names {
		input.WriteString(":(top,literal)" + strings.ReplaceAll(name, "\n", "") + "\n")
	}
	out, err := r.run(ctx, r.own().feed(input.String()), "rev-list", "--objects", "--no-object-names", "--full-history", "--missing=allow-any", "--stdin")
	for _, sha := range lines(out) {
		stored[SHA(sha)] = true
	}
	return stored, err
}

func (w *cleaning) file(ctx context.Context, change Change) (_ string, _ Entry, err error) {
	if w.filters[change.Path] == "" || !change.New.isFile() || w.stored[change.New.SHA] {
		return change.Path, change.New, nil
	}
	entry, done := w.cleaned[change]
	if !done {
		entry, err = w.clean(ctx, change)
		w.cleaned[change] = entry
	}
	return change.Path, entry, err
}

func (w *cleaning) clean(ctx context.Context, change Change) (Entry, error) {
	config, err := w.repo.settings(ctx)
	if err != nil {
		return Entry{}, err
	}
	filter := config.filter(w.filters[change.Path])
	cannot := func(failure string) (Entry, error) {
		if !filter.Required {
			return change.New, ctx.Err() // Git too stores such a file as it is.
		}
		if left := (LeftOut{change.Path, filter.Name, failure}); !slices.Contains(w.leftOut, left) {
			w.leftOut = append(w.leftOut, left)
		}
		return change.Old, ctx.Err()
	}
	switch {
	case !slices.Contains(w.known, filter):
		return cannot("the base does not use it yet")
	case !filter.Configured:
		return cannot("git's config on this machine has no command for it")
	}
	key := "filter." + filter.Name + "."
	if filter.Required && !w.baseInClear && change.Old.isFile() && config.get(key+"smudge")+config.get(key+"process") != "" {
		stored, err := w.repo.ReadBlob(ctx, change.Old.SHA, maxWork)
		if err != nil {
			return Entry{}, err
		}
		inCheckout, err := w.runFilter(ctx, filter.Name, change.Path, nil, "cat-file", "--filters", "--path="+change.Path, string(change.Old.SHA))
		if err != nil {
			return cannot(err.Error())
		}
		if withoutCR(inCheckout) != withoutCR(string(stored)) {
			return cannot("")
		}
	}
	content, err := w.repo.ReadBlob(ctx, change.New.SHA, maxWork)
	if err != nil {
		return Entry{}, err
	}
	sha, err := w.runFilter(ctx, filter.Name, change.Path, content, "hash-object", "-w", "--stdin", "--path="+change.Path)
	if err != nil {
		return cannot(err.Error())
	}
	return Entry{change.New.Mode, SHA(strings.TrimSpace(sha))}, nil
}

func withoutCR(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func (w *cleaning) runFilter(ctx context.Context, filter, name string, input []byte, args ...string) (out string, err error) {
	if !w.hung[filter] {
		limited, cancel := context.WithTimeout(ctx, filterTimeout)
		defer cancel()
		out, err = w.repo.runFilter(limited, filter, name, input, args...)
		w.hung[filter] = errors.Is(err, context.DeadlineExceeded)
	}
	if w.hung[filter] {
		return "", errors.Newf("it did not end within %s", filterTimeout)
	}
	return out, err
}

// runFilter runs a git command in the checkout, where a filter finds its keys and scripts, with that filter on one path.
// The checkout may be on a branch with other attributes, so the rule is added, and is then checked to be the one in force.
func (r *Repo) runFilter(ctx context.Context, filter, name string, input []byte, args ...string) (string, error) {
	dir, err := r.takeScratch()
	if err != nil {
		return "", err
	}
	defer r.putScratch(dir)
	if err := lay(dir, map[string]string{"attributes": attributeLine(name, "filter="+filter)}); err != nil {
		return "", err
	}
	where := r.own().with(fmt.Sprintf("GIT_CONFIG_PARAMETERS=%s %s",
		shellQuote("core.attributesFile="+dir+"/attributes"), shellQuote("filter."+filter+".required=true")))
	inForce, err := r.checkAttribute(ctx, where, "filter", []string{name})
	if err == nil && inForce[name] != filter {
		err = errors.Newf("the attributes in %s do not give the file that filter", r.Root)
	}
	if err != nil {
		return "", err
	}
	where.stdin = bytes.NewReader(input)
	return r.run(ctx, where, args...)
}
