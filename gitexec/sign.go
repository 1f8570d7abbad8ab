package gitexec

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// ErrCannotSign means that git's config asks for a signature, and that none can be made without a person.
var ErrCannotSign = errors.New("git cannot sign")

// signTimeout ends a signing program that waits for something which cannot be turned off, such as a touch of a token.
var signTimeout = 15 * time.Second

// gpgWithoutPrompt is run in place of GnuPG, since git passes it no options. GnuPG's agent would otherwise ask for a
// passphrase on the operator's terminal or desktop, although git has neither. SSH is kept from asking by hostEnv.
// Its messages go to a file, because older versions of git drop them.
const gpgWithoutPrompt = `#!/bin/sh
exec "$LANDFALL_GPG" --batch --no-tty --pinentry-mode error --log-file "$LANDFALL_GPG_LOG" "$@"
`

// SignsCommits reports whether git's config, as it is now, asks for commits to be signed.
func (r *Repo) SignsCommits(ctx context.Context) (bool, error) { return r.isOn(ctx, "commit.gpgsign") }

// isOn reads a boolean of git's config. It starts no process if no file of the config has the key.
func (r *Repo) isOn(ctx context.Context, key string) (bool, error) {
	scan, err := r.scanConfig(ctx)
	if err != nil || !slices.ContainsFunc(scan.settings, func(entry setting) bool { return entry.key == key }) {
		return false, err
	}
	out, err := r.git(ctx, "config", "--type=bool", "--default=false", key)
	return strings.TrimSpace(out) == "true", err
}

// WriteSigned stores a commit that is meant for a branch, and signs it if git's config asks for that. One that was read
// from the repository keeps its author. No ref moves.
func (r *Repo) WriteSigned(ctx context.Context, c Commit) (events.SHA, error) {
	sign, err := r.SignsCommits(ctx)
	if err != nil {
		return "", err
	}
	return r.writeCommitSignedIf(ctx, sign, c)
}

// SignRange returns head with each commit since base signed, if git's config asks for that, and with each message put
// through reword, if that is set. A commit that needs no change keeps its id.
func (r *Repo) SignRange(ctx context.Context, base, head events.SHA, reword func(string) string) (events.SHA, error) {
	sign, err := r.SignsCommits(ctx)
	if err != nil {
		return "", err
	}
	sameTree := func(_ context.Context, c Commit) (events.SHA, error) { return c.Tree, nil }
	return r.rewrite(ctx, base, head, rewriter{tree: sameTree, message: reword, sign: sign})
}

func (r *Repo) writeCommitSignedIf(ctx context.Context, sign bool, c Commit) (events.SHA, error) {
	if !sign {
		return r.writeCommit(ctx, c)
	}
	inv, err := r.asOperator(ctx)
	if err != nil {
		return "", err
	}
	if name, rest, ok := strings.Cut(c.author, " <"); ok && strings.TrimSpace(name) != "" {
		email, date, _ := strings.Cut(rest, "> ")
		inv = inv.withEnv("GIT_AUTHOR_NAME="+name, "GIT_AUTHOR_EMAIL="+email, "GIT_AUTHOR_DATE=@"+date)
	}
	inv.config = settings{{"i18n.commitEncoding", cmp.Or(c.encoding, "UTF-8")}}
	args := []string{"commit-tree", "--gpg-sign", string(c.Tree)}
	for _, parent := range c.Parents {
		args = append(args, "-p", string(parent))
	}
	out, err := r.runSigning(ctx, inv.withInput(c.storedMessage()), args...)
	return events.SHA(strings.TrimSpace(out)), err
}

// asOperator returns an invocation whose commits and tags are the operator's, or Landfall's if git's config names nobody.
func (r *Repo) asOperator(ctx context.Context) (invocation, error) {
	config, err := r.settings(ctx)
	who := config.identity()
	return r.inCheckout().withEnv("GIT_AUTHOR_NAME="+who.name, "GIT_AUTHOR_EMAIL="+who.email, "GIT_COMMITTER_NAME="+who.name, "GIT_COMMITTER_EMAIL="+who.email), err
}

// Committer returns who the commits that are written here are by, as "name <email>".
func (r *Repo) Committer(ctx context.Context) (string, error) {
	config, err := r.settings(ctx)
	return config.identity().String(), err
}

// runSigning runs a git command that signs. It never prompts, and gives ErrCannotSign if the key cannot be used so.
func (r *Repo) runSigning(ctx context.Context, inv invocation, args ...string) (string, error) {
	inv, err := r.withoutPinentry(ctx, inv)
	if err != nil {
		return "", err
	}
	gpgLog := r.statePath("gpg-" + rand.Text())
	defer func() { _ = os.Remove(gpgLog) }()
	limited, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	out, err := r.run(limited, inv.withEnv("LANDFALL_GPG_LOG="+gpgLog), args...)
	if _, said, found := strings.Cut(readOptional(gpgLog), "signing failed: "); found && err != nil {
		said, _, _ = strings.Cut(said, "\n")
		err = errors.Wrapf(err, "GnuPG says %q", said)
	}
	switch {
	case err == nil || ctx.Err() != nil:
		return out, err
	case limited.Err() != nil:
		return "", cannotSign("the signing program gave no answer in "+signTimeout.String()+", so it may be waiting for a touch or a confirmation",
			"use a key that needs neither")
	case errorMentions(err, "passphrase", "No pinentry", "No Pinentry"):
		return "", cannotSign("the key would ask for its passphrase", "unlock it in ssh-agent or gpg-agent, as `ssh-add` or a signed commit of your own does")
	case isInputError(err) && (args[0] == "commit-tree" || errorMentions(err, "failed to write commit object", "unable to sign", "signingkey", "gpg.format")):
		return "", cannotSign(signingFailure(err), "unlock the key, or correct user.signingKey and gpg.format, until `git commit` signs without asking")
	default:
		return "", err
	}
}

func cannotSign(why, fix string) error {
	return errors.WithHint(mark(errors.Newf("git's config asks for signing, but %s", why), ErrCannotSign), fix)
}

// signingFailure returns what git and its signing program have said, on one line and without GnuPG's status lines.
func signingFailure(err error) string {
	return strings.Join(slices.DeleteFunc(lines(err.Error()), func(line string) bool { return strings.HasPrefix(line, "[GNUPG:]") }), "; ")
}

// withoutPinentry has git run gpgWithoutPrompt, if its signing program is one of GnuPG's.
func (r *Repo) withoutPinentry(ctx context.Context, inv invocation) (invocation, error) {
	config, err := r.readSettings(ctx)
	if err != nil {
		return inv, err
	}
	format := cmp.Or(config.get("gpg.format"), "openpgp")
	key := "gpg." + format + ".program"
	program := cmp.Or(config.get(key), map[string]string{"openpgp": cmp.Or(config.get("gpg.program"), "gpg"), "x509": "gpgsm"}[format])
	if !slices.Contains([]string{"gpg", "gpg2", "gpgsm"}, filepath.Base(program)) {
		return inv, nil
	}
	script := r.statePath("gpg-without-prompt")
	if readOptional(script) != gpgWithoutPrompt {
		if err := writeScript(script, gpgWithoutPrompt); err != nil {
			return inv, err
		}
	}
	inv.config = append(inv.config, setting{key, script})
	return inv.withEnv("LANDFALL_GPG=" + expandPath(program)), nil
}

// writeScript writes an executable file in one step, since another process may be about to run it.
func writeScript(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return errors.WithStack(err)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "script")
	if err != nil {
		return errors.WithStack(err)
	}
	_, err = draft.WriteString(text)
	if err = errors.Join(err, draft.Chmod(0o755), draft.Close()); err != nil {
		return err
	}
	return errors.WithStack(os.Rename(draft.Name(), path))
}
