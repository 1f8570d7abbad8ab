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
	// loginFiles orders this process's changes to the operator's login files.
	loginFiles sync.Mutex
	// renewals holds, by login file, a channel that closes when the turn that is renewing it has done so.
	renewals sync.Map
)

// A loan is a private home's copy of the operator's login.
//
// A refresh token may work only once, so the two are kept in step while the turn
// runs: renewed tokens go back to the operator's file, and from there to every
// other turn. Nothing but tokens and their times ever goes back, since a login
// file can also name servers to load settings from.
type loan struct {
	home         *os.Root
	theirs, ours string
	rec          *record
	// lent is what the copy held when the two were last in step; nil without a login.
	lent []byte
	// renewed lets the turns that wait for this one start.
	renewed func()
	failed  bool
}

func borrow(ctx context.Context, v *visit, rec *record) (*loan, error) {
	l := &loan{home: v.files, rec: rec, renewed: func() {}}
	l.theirs, l.ours = v.program.login(v.user)
	text, err := os.ReadFile(l.theirs)
	if err == nil && expiring(text) {
		l.awaitRenewal(ctx)
		text, err = os.ReadFile(l.theirs)
	}
	if errors.Is(err, fs.ErrNotExist) {
		l.renewed()
		return l, nil
	}
	if err == nil {
		err = l.lend(text)
	}
	if err != nil {
		l.renewed()
		return nil, errors.Wrap(err, "copying the agent's login")
	}
	return l, nil
}

// awaitRenewal lets one turn go ahead with a stale login, and holds the others
// until it has renewed it: if all did at once, all but one would be refused.
func (l *loan) awaitRenewal(ctx context.Context) {
	mine := make(chan struct{})
	theirs, taken := renewals.LoadOrStore(l.theirs, mine)
	if !taken {
		release := sync.OnceFunc(func() {
			renewals.Delete(l.theirs)
			close(mine)
		})
		timer := time.AfterFunc(maxRenewalWait, release)
		l.renewed = func() {
			timer.Stop()
			release()
		}
		return
	}
	done, _ := theirs.(chan struct{})
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (l *loan) lend(text []byte) error {
	l.rec.hide(loginSecrets(text))
	if err := replace(l.home, l.ours, text); err != nil {
		return err
	}
	l.lent = text
	return nil
}

// sync brings the copy and the operator's file into step. It is tried again at the next look if it fails.
func (l *loan) sync() {
	if l.lent == nil {
		return
	}
	err := l.exchange()
	l.rec.mu.Lock()
	defer l.rec.mu.Unlock()
	if err != nil && !l.failed {
		l.rec.note("the agent's renewed login could not be saved: " + err.Error())
	}
	l.failed = err != nil
	if l.rec.usage().Known() {
		l.renewed() // The model has answered, so the login needs no renewal.
	}
}

func (l *loan) settle() {
	l.sync()
	l.renewed()
}

func (l *loan) exchange() error {
	loginFiles.Lock()
	defer loginFiles.Unlock()
	text, _ := os.ReadFile(l.theirs)
	theirs, _ := parseStrict(text)
	if theirs == nil {
		return nil // The operator has logged out, or their own program is writing the file.
	}
	lent, _ := parseStrict(l.lent)
	if takeRenewal(theirs, lent, l.readCopy()) {
		text = encode(theirs)
		if err := l.giveBack(text); err != nil {
			return err
		}
	}
	if bytes.Equal(text, l.lent) {
		return nil
	}
	defer l.renewed()
	return l.lend(text)
}

// readCopy returns nil for a copy that is missing, damaged or half written.
func (l *loan) readCopy() document {
	file, err := openPlain(l.home, l.ours)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	text, _ := io.ReadAll(io.LimitReader(file, maxLoginFile))
	doc, _ := parseStrict(text)
	return doc
}

// giveBack writes through a link, as to a folder of dotfiles, and not over it.
func (l *loan) giveBack(text []byte) error {
	path, err := filepath.EvalSymlinks(l.theirs)
	if err != nil {
		return errors.WithStack(err)
	}
	folder, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = folder.Close() }()
	return replace(folder, filepath.Base(path), text)
}

// tokenKeys, expiryKeys and timeKeys return the renewalKeys of all programs, since one program may keep a login in the format of another.
func tokenKeys() []string  { return collect(func(p program) []string { return p.renewed.tokens }) }
func expiryKeys() []string { return collect(func(p program) []string { return p.renewed.expiries }) }
func timeKeys() []string   { return collect(func(p program) []string { return p.renewed.times }) }

// takeRenewal copies into theirs the tokens and times that differ between lent
// and ours, and reports whether there were any. Where theirs has itself changed
// since it was lent, it stays.
func takeRenewal(theirs, lent, ours document) (changed bool) {
	renewable := slices.Concat(tokenKeys(), expiryKeys(), timeKeys())
	newer := slices.ContainsFunc(renewable, func(key string) bool { return !reflect.DeepEqual(theirs[key], lent[key]) })
	// A program that is refused blanks its tokens, which must not log the operator out.
	blanked := slices.ContainsFunc(tokenKeys(), func(key string) bool { return isText(lent[key]) && !isText(ours[key]) })
	for key, was := range lent {
		now := ours[key]
		if inner, ok := was.(document); ok {
			innerTheirs, _ := theirs[key].(document)
			innerOurs, _ := now.(document)
			changed = innerTheirs != nil && takeRenewal(innerTheirs, inner, innerOurs) || changed
		} else if !newer && !blanked && slices.Contains(renewable, key) && reflect.TypeOf(now) == reflect.TypeOf(was) && !reflect.DeepEqual(now, was) {
			theirs[key], changed = now, true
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
