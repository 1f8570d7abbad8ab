package gitexec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// maxWalk is how many commits are read one by one through the batch reader before a git command is run to walk the
// history instead.
const maxWalk = 256

// A Commit is a parsed commit object.
type Commit struct {
	SHA     events.SHA
	Tree    events.SHA
	Parents []events.SHA
	Message string

	author   string // name, address and time, as stored
	encoding string
	signed   bool
}

// IsCopyOf reports whether two commits have the same author, time of writing and message, as after a rebase.
func (c Commit) IsCopyOf(other Commit) bool {
	return c.author == other.author && strings.TrimSpace(c.Message) == strings.TrimSpace(other.Message)
}

func (c Commit) storedMessage() string {
	return strings.TrimRight(strings.ReplaceAll(c.Message, "\x00", ""), "\n") + "\n"
}

// Trailers returns the values of the trailers named key, in any letter case, from the message's
// last paragraph. The subject is never a trailer.
func (c Commit) Trailers(key string) []string {
	message := strings.TrimSpace(strings.ReplaceAll(c.Message, "\r\n", "\n"))
	start := strings.LastIndex(message, "\n\n")
	if start < 0 {
		return nil
	}
	var values []string
	for _, line := range lines(strings.NewReplacer("\n ", " ", "\n\t", " ").Replace(message[start:])) {
		if name, value, ok := strings.Cut(line, ":"); ok && strings.EqualFold(name, key) {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

func (c Commit) firstParent() events.SHA {
	if len(c.Parents) == 0 {
		return ""
	}
	return c.Parents[0]
}

// Resolve returns the commit that rev names, or ErrNotFound.
func (r *Repo) Resolve(ctx context.Context, rev string) (events.SHA, error) {
	found, err := r.lookUp(ctx, "info", rev)
	if err == nil && found.kind != commitType {
		found, err = r.lookUp(ctx, "info", string(found.sha)+"^{commit}")
	}
	// Git exits on some names that resolve to nothing, such as the upstream of a branch that has none.
	if errors.Is(err, ErrNotFound) || strings.Contains(rev, "@{") && isInputError(err) {
		return "", notFound(rev)
	}
	return found.sha, err
}

// Commit reads a commit.
func (r *Repo) Commit(ctx context.Context, sha events.SHA) (Commit, error) {
	commit, ok := r.commits.get(sha)
	if !ok {
		data, err := r.read(ctx, commitType, sha, maxMetadata)
		if err != nil {
			return Commit{}, err
		}
		commit = parseCommit(sha, string(data))
		r.commits.put(sha, commit, len(data))
	}
	commit.Parents = slices.Clone(commit.Parents)
	return commit, nil
}

func parseCommit(sha events.SHA, text string) Commit {
	headers, message, _ := strings.Cut(text, "\n\n")
	commit := Commit{SHA: sha, Message: message}
	for _, header := range lines(headers) {
		switch name, value, _ := strings.Cut(header, " "); name {
		case "tree":
			commit.Tree = cmp.Or(commit.Tree, events.SHA(value))
		case "parent":
			// Git ignores a parent line that comes after the author.
			if commit.author == "" {
				commit.Parents = append(commit.Parents, events.SHA(value))
			}
		case "author":
			commit.author = cmp.Or(commit.author, value)
		case "encoding":
			commit.encoding = value
		case "gpgsig", "gpgsig-sha256":
			commit.signed = true
		}
	}
	return commit
}

// CommitTree stores a commit that is not signed. No ref moves.
func (r *Repo) CommitTree(ctx context.Context, tree events.SHA, message string, parents ...events.SHA) (events.SHA, error) {
	return r.writeCommit(ctx, Commit{Tree: tree, Message: message, Parents: parents})
}

func (r *Repo) writeCommit(ctx context.Context, c Commit) (events.SHA, error) {
	config, err := r.settings(ctx)
	if err != nil {
		return "", err
	}
	if _, err := r.tree(ctx, c.Tree); err != nil || c.Tree == "" {
		return "", cmp.Or(err, errors.New("a commit needs a tree"))
	}
	text := fmt.Appendf(nil, "tree %s\n", c.Tree)
	for _, parent := range c.Parents {
		if _, err := r.Commit(ctx, parent); err != nil {
			return "", err
		}
		text = fmt.Appendf(text, "parent %s\n", parent)
	}
	now := time.Now()
	committer := fmt.Sprintf("%s %d %s", config.identity(), now.Unix(), now.Format("-0700"))
	text = fmt.Appendf(text, "author %s\ncommitter %s\n", cmp.Or(c.author, committer), committer)
	if c.encoding != "" {
		text = fmt.Appendf(text, "encoding %s\n", c.encoding)
	}
	text = fmt.Appendf(text, "\n%s", c.storedMessage())
	sha, err := r.write(ctx, commitType, text)
	if err == nil {
		r.commits.put(sha, parseCommit(sha, string(text)), len(text))
	}
	return sha, err
}

// firstParentChain returns the commits from head back along first parents, up to but not including stop. An empty stop
// means the whole history, and a positive limit bounds the count. It returns false if the walk exceeds maxWalk or
// reaches a missing commit, as in a shallow clone.
func (r *Repo) firstParentChain(ctx context.Context, stop, head events.SHA, limit int) ([]Commit, bool) {
	var commits []Commit
	for head != stop && (limit <= 0 || len(commits) < limit) {
		commit, err := r.Commit(ctx, head)
		if err != nil || len(commits) == maxWalk {
			return nil, false
		}
		commits, head = append(commits, commit), commit.firstParent()
	}
	return commits, true
}

func (r *Repo) mustExist(ctx context.Context, commits ...events.SHA) error {
	for _, sha := range commits {
		if _, err := r.Commit(ctx, sha); err != nil {
			return err
		}
	}
	return nil
}

// IsAncestor reports whether a is b or one of its ancestors.
func (r *Repo) IsAncestor(ctx context.Context, a, b events.SHA) (bool, error) {
	if err := r.mustExist(ctx, a, b); err != nil {
		return false, err
	}
	if _, ok := r.firstParentChain(ctx, a, b, 0); ok {
		return true, nil
	}
	if _, ok := r.firstParentChain(ctx, b, a, 0); ok {
		return false, nil
	}
	_, err := r.git(ctx, "merge-base", "--is-ancestor", string(a), string(b))
	if foundNoMergeBase(err) {
		return false, nil
	}
	return err == nil, err
}

// Commits returns the commits that head has and base lacks, oldest first.
func (r *Repo) Commits(ctx context.Context, base, head events.SHA) ([]events.SHA, error) {
	commits, err := r.Log(ctx, LogOptions{From: base, To: head})
	var shas []events.SHA
	for _, commit := range slices.Backward(commits) {
		shas = append(shas, commit.SHA)
	}
	return shas, err
}

// countCommits returns how many commits are reachable from head and from none of the others. There may be very many
// others, and those that the repository lacks are ignored.
func (r *Repo) countCommits(ctx context.Context, head events.SHA, others []events.SHA) (int, error) {
	out, err := r.run(ctx, r.inCheckout().withInput(excluding(others)), "rev-list", "--count", string(head), "--ignore-missing", "--stdin")
	if err != nil {
		return 0, err
	}
	count, err := strconv.Atoi(strings.TrimSpace(out))
	return count, errors.WithStack(err)
}

// excluding returns the input that has `git rev-list --stdin` leave out some commits and their ancestors.
func excluding(commits []events.SHA) string {
	var input strings.Builder
	for _, commit := range commits {
		input.WriteString("^" + string(commit) + "\n")
	}
	return input.String()
}

// LogOptions choose the commits that Log returns.
type LogOptions struct {
	From, To    events.SHA // From is optional, and is left out with its ancestors
	FirstParent bool
	Grep        string // text that the message must contain
	Path        string // a file that the commit must change
	Limit       int    // 0 is no limit
}

// Log returns commits, newest first.
func (r *Repo) Log(ctx context.Context, options LogOptions) ([]Commit, error) {
	if commits, ok := r.shortLog(ctx, options); ok {
		return commits, nil
	}
	args := []string{"rev-list", "--date-order", string(options.To)}
	if options.From != "" {
		args = append(args, "^"+string(options.From))
	}
	if err := r.mustExist(ctx, options.To, cmp.Or(options.From, options.To)); err != nil {
		return nil, err
	}
	if options.FirstParent {
		args = append(args, "--first-parent")
	}
	if options.Grep != "" {
		args = append(args, "--fixed-strings", "--grep="+options.Grep)
	}
	if options.Limit > 0 {
		args = append(args, "--max-count="+strconv.Itoa(options.Limit))
	}
	paths := []string{"--"}
	if options.Path != "" {
		paths = []string{"--full-history", "--", ":(top,literal)" + options.Path}
	}
	out, err := r.git(ctx, append(args, paths...)...)
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for _, sha := range lines(out) {
		commit, err := r.Commit(ctx, events.SHA(sha))
		if err != nil {
			return nil, err
		}
		commits = append(commits, commit)
	}
	return commits, nil
}

// shortLog answers a Log without starting a process, if the range is short and has no merge to follow.
func (r *Repo) shortLog(ctx context.Context, options LogOptions) ([]Commit, bool) {
	enough := 0
	if options.From == "" && options.Grep == "" {
		enough = options.Limit
	}
	commits, ok := r.firstParentChain(ctx, options.From, options.To, enough)
	if !ok || options.Path != "" || !options.FirstParent && slices.ContainsFunc(commits, func(c Commit) bool { return len(c.Parents) > 1 }) {
		return nil, false
	}
	commits = slices.DeleteFunc(commits, func(c Commit) bool { return !strings.Contains(c.Message, options.Grep) })
	if options.Limit > 0 {
		commits = commits[:min(len(commits), options.Limit)]
	}
	return commits, true
}

// foundNoMergeBase reports whether err is the exit status 1 by which `git merge-base` answers "no" or "none". Older
// versions also exit with 1 when they cannot read a commit, but then they print an error.
func foundNoMergeBase(err error) bool { return exitCode(err) == 1 && !errorMentions(err, "error: ") }

// Divergence counts the commits that only ours has (ahead), and those that only theirs has (behind).
func (r *Repo) Divergence(ctx context.Context, ours, theirs events.SHA) (ahead, behind int, err error) {
	out, err := r.git(ctx, "rev-list", "--count", "--left-right", string(ours)+"..."+string(theirs), "--")
	if err == nil {
		_, err = fmt.Sscan(out, &ahead, &behind)
	}
	return ahead, behind, errors.WithStack(err)
}
