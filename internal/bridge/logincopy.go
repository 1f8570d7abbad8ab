package bridge

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/errors"
)

const (
	maxLoginFile = 1 << 20
	// renewalMargin is how long before a token expires the programs renew it.
	renewalMargin = 5 * time.Minute
	// maxRenewalWait is how long a turn waits for another to renew their login.
	maxRenewalWait = 20 * time.Second
)

var (
	// loginFiles serialises this process's changes to the operator's login files.
	loginFiles sync.Mutex
	// renewals holds, by login file, a channel that closes when the turn that is renewing it has done so.
	renewals sync.Map
)

// A loginCopy is the copy of the operator's login file in a private home.
//
// A refresh token may work only once, so the copy and the original are synchronised while the turn runs: renewed tokens
// are written to the original, and reach every other turn from there. Only tokens and their times are ever written
// back, because a login file can also name servers to load settings from.
type loginCopy struct {
	home             *os.Root
	original, copied string
	rec              *recorder
	// synced is the content of the copy when it last agreed with the original. It is nil if there is no login.
	synced []byte
	// releaseWaiters starts the turns that are waiting for this one to renew the login.
	releaseWaiters func()
	failed         bool
}

func copyLogin(ctx context.Context, s *session, rec *recorder) (*loginCopy, error) {
	l := &loginCopy{home: s.files, rec: rec, releaseWaiters: func() {}}
	l.original, l.copied = s.program.login(s.user)
	text, err := os.ReadFile(l.original)
	if err == nil && expiring(text) {
		l.awaitRenewal(ctx)
		text, err = os.ReadFile(l.original)
	}
	if errors.Is(err, fs.ErrNotExist) {
		l.releaseWaiters()
		return l, nil
	}
	if err == nil {
		err = l.writeCopy(text)
	}
	if err != nil {
		l.releaseWaiters()
		return nil, errors.Wrap(err, "copying the agent's login")
	}
	return l, nil
}

// awaitRenewal lets one turn go ahead with a stale login, and holds the others
// until it has renewed it: if all did at once, all but one would be refused.
func (l *loginCopy) awaitRenewal(ctx context.Context) {
	mine := make(chan struct{})
	renewal, taken := renewals.LoadOrStore(l.original, mine)
	if !taken {
		release := sync.OnceFunc(func() {
			renewals.Delete(l.original)
			close(mine)
		})
		timer := time.AfterFunc(maxRenewalWait, release)
		l.releaseWaiters = func() {
			timer.Stop()
			release()
		}
		return
	}
	done, _ := renewal.(chan struct{})
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (l *loginCopy) writeCopy(text []byte) error {
	l.rec.addSecrets(loginSecrets(text))
	if err := writeAtomically(l.home, l.copied, text); err != nil {
		return err
	}
	l.synced = text
	return nil
}

// sync reconciles the copy with the operator's file. If that fails, the next poll tries again.
func (l *loginCopy) sync() {
	if l.synced == nil {
		return
	}
	err := l.reconcile()
	l.rec.mu.Lock()
	defer l.rec.mu.Unlock()
	if err != nil && !l.failed {
		l.rec.writeWarning("the agent's renewed login could not be saved: " + err.Error())
	}
	l.failed = err != nil
	if l.rec.usage().Known() {
		l.releaseWaiters() // The model has answered, so the login needs no renewal.
	}
}

func (l *loginCopy) close() {
	l.sync()
	l.releaseWaiters()
}

func (l *loginCopy) reconcile() error {
	loginFiles.Lock()
	defer loginFiles.Unlock()
	text, _ := os.ReadFile(l.original)
	original, _ := parseStrict(text)
	if original == nil {
		return nil // The operator has logged out, or their own program is writing the file.
	}
	synced, _ := parseStrict(l.synced)
	if takeRenewal(original, synced, l.readCopy()) {
		text = encode(original)
		if err := l.writeOriginal(text); err != nil {
			return err
		}
	}
	if bytes.Equal(text, l.synced) {
		return nil
	}
	defer l.releaseWaiters()
	return l.writeCopy(text)
}

// readCopy returns nil for a copy that is missing, damaged or half written.
func (l *loginCopy) readCopy() document {
	file, err := openRegular(l.home, l.copied)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, maxLoginFile))
	doc, _ := parseStrict(text)
	return doc
}

// writeOriginal replaces the operator's login file. If that is a symbolic link, for instance into a folder of dotfiles,
// the link stays and its target is replaced.
func (l *loginCopy) writeOriginal(text []byte) error {
	path, err := filepath.EvalSymlinks(l.original)
	if err != nil {
		return errors.WithStack(err)
	}
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = folder.Close() }()
	return writeAtomically(folder, filepath.Base(path), text)
}

// tokenKeys, expiryKeys and timeKeys return the renewalKeys of all programs, since one program may keep a login in the format of another.
func tokenKeys() []string  { return collect(func(p program) []string { return p.renewed.tokens }) }
func expiryKeys() []string { return collect(func(p program) []string { return p.renewed.expiries }) }
func timeKeys() []string   { return collect(func(p program) []string { return p.renewed.times }) }

// takeRenewal copies into original the tokens and times that differ between synced and copied, and reports whether
// there were any. It leaves tokens alone that have also changed in original since the last sync.
func takeRenewal(original, synced, copied document) (changed bool) {
	renewable := slices.Concat(tokenKeys(), expiryKeys(), timeKeys())
	newer := slices.ContainsFunc(renewable, func(key string) bool { return !reflect.DeepEqual(original[key], synced[key]) })
	// A program whose login is refused erases its tokens. Copying that back would log the operator out.
	blanked := slices.ContainsFunc(tokenKeys(), func(key string) bool { return isText(synced[key]) && !isText(copied[key]) })
	for key, was := range synced {
		now := copied[key]
		if inner, ok := was.(document); ok {
			innerOriginal, _ := original[key].(document)
			innerCopied, _ := now.(document)
			changed = innerOriginal != nil && takeRenewal(innerOriginal, inner, innerCopied) || changed
		} else if !newer && !blanked && slices.Contains(renewable, key) && reflect.TypeOf(now) == reflect.TypeOf(was) && !reflect.DeepEqual(now, was) {
			original[key], changed = now, true
		}
	}
	return changed
}

func isText(value any) bool {
	text, _ := value.(string)
	return text != ""
}

// expiring reports whether a program that starts with this login will renew it.
func expiring(login []byte) (soon bool) {
	doc, _ := parseStrict(login)
	leaves(doc, func(key string, value any) {
		var expiry int64
		if number, ok := value.(json.Number); ok && slices.Contains(expiryKeys(), key) {
			expiry, _ = number.Int64()
		} else if token, ok := value.(string); ok && key == "access_token" {
			expiry = claimedExpiry(token)
		}
		soon = soon || expiry > 0 && time.Until(time.UnixMilli(expiry)) < renewalMargin
	})
	return soon
}

// claimedExpiry returns when a JSON Web Token expires, in milliseconds, or 0.
func claimedExpiry(token string) int64 {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	text, _ := base64.RawURLEncoding.DecodeString(payload)
	var claims struct{ Exp int64 }
	_ = json.Unmarshal(text, &claims)
	return time.Unix(claims.Exp, 0).UnixMilli()
}
