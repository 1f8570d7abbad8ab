package gitexec

import (
	"context"
	"strings"
)

// Branches returns where the remote's branches whose names start with prefix are. It fetches nothing.
func (r Remote) Branches(ctx context.Context, prefix string) (map[Ref]SHA, error) {
	out, err := r.talk(ctx, askTimeout, "ls-remote", "--heads", "--", r.name, string(Branch(prefix))+"*")
	if err != nil {
		return nil, err
	}
	branches := map[Ref]SHA{}
	for _, line := range lines(out) {
		sha, name, _ := strings.Cut(line, "\t")
		branches[Ref(name)] = SHA(sha)
	}
	return branches, nil
}
